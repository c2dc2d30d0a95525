# From the repository's root: docker build -f .kubernetes/Dockerfile -t oncesim .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum go.work go.work.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /oncesim ./cmd/oncesim

# Alpine has a shell for night.sh, and the temporary folder and root certificates that verify needs.
FROM alpine:3
COPY --from=build /oncesim /src/.kubernetes/night.sh /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["oncesim"]
