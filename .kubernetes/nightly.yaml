# Every night, a campaign in eight shards on the volume of results.yaml. night.sh has each pod's steps.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: oncesim-nightly
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      completionMode: Indexed
      # Keep completions equal to SHARDS below.
      completions: 8
      parallelism: 8
      # A night that hangs must not hold up the next.
      activeDeadlineSeconds: 79200
      # A pod that is lost is replaced once it has ended, and resumes from its folder.
      backoffLimitPerIndex: 3
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # The pod was told to stop, as when someone deletes it.
          - action: Ignore
            onExitCodes: {operator: In, values: [143]}
          # A finding, bad input and an undecided run are results, not reasons to retry.
          - action: FailIndex
            onExitCodes: {operator: In, values: [1, 2, 3]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: campaign
              # Name your image by a tag that never moves: the shards of a night must be of one build.
              image: oncesim
              command: [night.sh]
              args: [--search=guided, --for=4h, --jobs=2]
              workingDir: /results
              env:
                - {name: SHARDS, value: "8"}
                - {name: KEEP_DAYS, value: "30"}
                - name: SHARD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - name: JOB_UID
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
              resources:
                requests: {cpu: "2", memory: 512Mi}
                # Room for each job to pass --memory-limit, so that a leak is a finding and not the pod's end.
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim:
                claimName: oncesim-results
