version: "2"

linters:
  default: standard
  enable:
    - depguard
    - forbidigo
  settings:
    depguard:
      # Each folder lists which of our own packages it may import.
      rules:
        host:
          files: ["**/sim/host/*.go", "!$test"]
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: sim/host imports nothing of ours}
        sim:
          files: ["${config-path}/sim/**", "!$test"]
          list-mode: lax
          allow: [github.com/oncesim/oncesim/sim]
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: sim imports nothing of ours outside sim}
            - {pkg: github.com/twmb/franz-go, desc: sim knows nothing of Kafka}
        broker:
          files: ["${config-path}/broker/**", "!${config-path}/broker/serve/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/oncesim/oncesim/broker
            - github.com/oncesim/oncesim/sim/host$
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: "of our packages, broker imports only sim/host"}
        serve:
          files: ["${config-path}/broker/serve/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/oncesim/oncesim/broker
            - github.com/oncesim/oncesim/sim/host
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: "of our packages, broker/serve imports only broker, sim/host and oshost"}
        faults:
          files: ["${config-path}/faults/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/oncesim/oncesim/faults
            - github.com/oncesim/oncesim/sim
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: "of our packages, faults imports only sim"}
        model:
          files: ["${config-path}/model/**", "!$test"]
          list-mode: lax
          allow: [github.com/oncesim/oncesim/model]
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: model imports nothing of ours}
        checker:
          files: ["${config-path}/checker/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/oncesim/oncesim/checker
            - github.com/oncesim/oncesim/model
          deny:
            - {pkg: github.com/oncesim/oncesim, desc: "of our packages, checker imports only model"}
        workload:
          files: ["${config-path}/scenarios/workload/**", "!$test"]
          deny:
            - {pkg: github.com/oncesim/oncesim/broker, desc: a workload knows nothing of the cluster}
            - {pkg: github.com/oncesim/oncesim/scenarios/internal, desc: "the built-in scenarios use only what a user's can"}
        raft:
          files: [$all, "!**/broker/internal/raft/**", "!**/scenarios/bench_peers_test.go"]
          deny:
            - {pkg: go.etcd.io/raft, desc: only broker/internal/raft imports the raft library}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: simulated code takes its time from host.Host
        - pattern: ^rand\.(Int|Uint|Float|Perm|Shuffle|Norm|Exp|Read|Seed|Text|N$)
          pkg: ^(math/rand(/v2)?|crypto/rand)$
          msg: simulated code takes its randomness from host.Host or a named stream
  exclusions:
    presets: [std-error-handling]
    rules:
      # These run on the real machine.
      - linters: [forbidigo]
        path: (_test\.go$|^cmd/|^sim/host/oshost/|^sim/bridge/|^broker/serve/|^scenarios/internal/loopback/|^scenarios/cluster/remote/|^scenarios/verify/|^scenarios/app/|^scenarios/internal/child/|^scenarios/campaign/|^scenarios/internal/worker/|^scenarios/interop/)
      # These run in a testing/synctest bubble, where package time is virtual.
      - linters: [forbidigo]
        path: ^scenarios/(apptest|examples|cluster/hosted|internal/bubbled|internal/guest)/

formatters:
  enable: [gofmt]
