# One rank on each of two nodes. It needs the image of the Dockerfile, a Secret named objring-keys with
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and seccomp.json as /var/lib/kubelet/seccomp/objring.json on each node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: objring-bench
data:
  AWS_ENDPOINT_URL: http://store.example:9000
  FOLDER: s3://bucket/objring
  REQUIRE: uring,rdma,gpu
  SWEEP: -b 1M -e 512M -f 2 -w 5 --iters 100 -c 0 --memory gpu
  RANK_SCRIPT: |
    set -eu
    preflight=${FOLDER%/}/preflight-$JOB_COMPLETION_INDEX
    # If this upload fails, doctor says why.
    echo "an object for objring doctor to read" | objring cp - "$preflight" || true
    objring doctor "$preflight" --require "$REQUIRE" || verdict=$?
    objring rm "$preflight" || true
    [ -z "${verdict:-}" ] || exit "$verdict"
    # The barrier has to outlast the scheduling of the last pod, and the pull of its image.
    exec objring bench get "${FOLDER%/}/objects/" --shard auto --barrier-timeout 10m \
      --results "${FOLDER%/}/results/$JOB_UID/" $SWEEP
---
apiVersion: batch/v1
kind: Job
metadata:
  name: objring-bench
spec:
  completionMode: Indexed
  # These two and JOB_COMPLETIONS must be equal, since the ranks wait for each other.
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: objring-bench
    spec:
      restartPolicy: Never
      # A RoCE GID is an address of the NIC, so the pod needs the host's interfaces, or one of its own by SR-IOV.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: objring-bench
      containers:
        - name: rank
          image: objring:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, 'eval "$RANK_SCRIPT"']
          envFrom:
            - configMapRef:
                name: objring-bench
            - secretRef:
                name: objring-keys
          env:
            # Kubernetes tells a pod its index, and not how many there are.
            - name: JOB_COMPLETIONS
              value: "2"
            - name: JOB_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          resources:
            limits:
              cpu: "16"
              memory: 32Gi
              # Or amd.com/gpu.
              nvidia.com/gpu: "1"
              # The name is whatever the cluster's RDMA device plugin was configured with.
              rdma/hca_shared_devices_a: "1"
          securityContext:
            # A pod cannot set memlock. IPC_LOCK lifts the limit, but only for root: for another user, set
            # LimitMEMLOCK=infinity in containerd's unit.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [IPC_LOCK]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: Localhost
              localhostProfile: objring.json
