name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      duration:
        description: How long each shard searches, up to 5h
        default: 2h

permissions:
  contents: read

concurrency: nightly

jobs:
  # Every shard runs this one binary: merge leaves out those of another build.
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          check-latest: true
      - run: CGO_ENABLED=0 go build -trimpath -o oncesim ./cmd/oncesim
      - uses: actions/upload-artifact@v6
        with:
          name: oncesim
          path: oncesim
          overwrite: true

  search:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 345
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3, 4, 5, 6, 7]
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: oncesim
      - uses: actions/cache/restore@v5
        with:
          path: out/corpus.json
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - name: Search
        env:
          DURATION: ${{ inputs.duration || '2h' }}
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Each night has seeds of its own. Findings (1) and undecided runs (3) fail the merge instead.
        run: |
          chmod +x oncesim
          mkdir -p "shards/$SHARD"
          [ ! -f out/corpus.json ] || cp out/corpus.json "shards/$SHARD"
          status=0
          ./oncesim campaign --search guided --for "$DURATION" --first-seed "${GITHUB_RUN_NUMBER}000000000" \
            --shard "$SHARD/$SHARDS" --out "shards/$SHARD" || status=$?
          case $status in 0 | 1 | 3) ;; *) exit "$status" ;; esac
      # The shard's folder is inside the artifact, since a lone artifact is unpacked without one of its own.
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: shards
          retention-days: 7
          overwrite: true

  merge:
    needs: [build, search]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: oncesim
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - name: Merge
        run: |
          chmod +x oncesim
          ./oncesim merge shards/* --out out
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('out/summary.md') != '' }}
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: campaign
          path: out
          overwrite: true
      - if: ${{ !cancelled() && hashFiles('out/corpus.json') != '' }}
        uses: actions/cache/save@v5
        with:
          path: out/corpus.json
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}

  # Each known bug must still be found, from a seed that no other night had.
  zoo:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          check-latest: true
      - name: Hunt
        shell: bash
        run: |
          go build -o oncesim ./cmd/oncesim
          ./oncesim zoo --budget 600s --first-seed "${GITHUB_RUN_NUMBER}000000000" --out out | tee zoo.txt
      - name: Replay each bug's script
        run: ONCESIM_ZOO=1 go test ./cmd/oncesim/cli -run FailWithThem -timeout 60m
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('zoo.txt') != '' }}
        run: sed 's/^/    /' zoo.txt >> "$GITHUB_STEP_SUMMARY"
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: zoo
          path: out
          overwrite: true
