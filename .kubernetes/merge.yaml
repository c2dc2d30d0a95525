# Joins the shards of campaign.yaml into /results/merged, and logs the summary.
apiVersion: batch/v1
kind: Job
metadata:
  name: oncesim-merge
spec:
  backoffLimit: 0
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
        - name: merge
          image: oncesim # the same image as in campaign.yaml
          workingDir: /results
          args: [merge, --out=merged, shard-0, shard-1, shard-2, shard-3, shard-4, shard-5, shard-6, shard-7]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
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
