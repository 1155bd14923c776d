# Three nodes. They need the Secret "onehop", and init.yaml once: see docs/deployment.md.
apiVersion: v1
kind: Service
metadata:
  name: onehop
spec:
  clusterIP: None
  # A node is ready only once it is in a cluster, so it must be found before that.
  publishNotReadyAddresses: true
  selector:
    app: onehop
  ports:
    - {name: node, port: 7101}
    - {name: gossip, port: 7101, protocol: UDP}
    - {name: admin, port: 7180}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onehop
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: onehop
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: onehop
spec:
  replicas: 3
  serviceName: onehop
  # After a full stop no node is ready until a majority runs. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: onehop
  template:
    metadata:
      labels:
        app: onehop
    spec:
      enableServiceLinks: false # their ONEHOP_* variables would be taken for flags
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each start would open the data folder to the group
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app: onehop
      containers:
        - name: onehop
          image: onehop:local
          args:
            - serve
            - --name=$(POD_NAME)
            - --listen=0.0.0.0:7101
            - --advertise=$(POD_IP)
            - --join=onehop:7101
            - --data=/data/node
            - --admin=0.0.0.0:7180
            - --admin-password-file=/etc/onehop/admin-password
            - --admin-cert=/etc/onehop/admin-cert
            - --admin-key=/etc/onehop/admin-key
            - --linger
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # These two serve commands under `kubectl exec` as well.
            - name: ONEHOP_SECRET_FILE
              value: /etc/onehop/secret
            - name: ONEHOP_SEEDS
              value: onehop:7101
          ports:
            - {name: node, containerPort: 7101}
            - {name: gossip, containerPort: 7101, protocol: UDP}
            - {name: admin, containerPort: 7180}
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          # Patient: the others fail over long before, and a node that has left waits here to be scaled away.
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /etc/onehop, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: onehop, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
