# From the repository's root: docker build -f .kubernetes/Dockerfile -t oncesim .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /oncesim ./cmd/oncesim

FROM scratch
COPY --from=build /oncesim /oncesim
USER 65532:65532
ENTRYPOINT ["/oncesim"]
