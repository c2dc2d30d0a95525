# A campaign in eight shards. merge.yaml joins them afterwards.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: oncesim-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: oncesim-campaign
spec:
  completionMode: Indexed
  # Keep these equal to N in --shard, and to the folders in merge.yaml.
  completions: 8
  parallelism: 8
  # A pod that is lost is replaced, and resumes from its folder.
  backoffLimitPerIndex: 3
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # A finding, bad input and an undecided run are results, not reasons to retry.
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: campaign
          image: oncesim # the image that you built and pushed
          args:
            - campaign
            - --search=guided
            - --for=4h
            - --first-seed=1 # change it for each new campaign
            - --jobs=2
            - --shard=$(SHARD)/8
            - --out=/results/shard-$(SHARD)
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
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
