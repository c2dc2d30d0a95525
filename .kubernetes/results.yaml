# The results of all nights. It has a file to itself, so that deleting the jobs never deletes it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: oncesim-results
spec:
  # The storage class must let pods on several nodes write, and must support file locks.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
