name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          # The newest patch of the older release. .ci/run fetches the newer one.
          go-version: 1.26.x
          check-latest: true
      - run: .ci/run
