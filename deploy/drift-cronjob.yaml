# A daily drift capture on Kubernetes, with the series in a bucket. Not yet applied: see docs/monitoring.md.
#   kubectl create configmap evaluator-drift --from-file jobs/drift.yaml
#   kubectl create secret generic evaluator-keys --from-env-file keys.env
#   kubectl apply -f deploy/drift-cronjob.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: evaluator-drift
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A lost pod is replaced and resumes. A capture that ended, with drift or an outage, is not bought again.
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [1, 3, 70]}
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsUser: 1000, runAsNonRoot: true}
          containers:
            - name: capture
              image: registry.example.com/evaluator:latest
              command:
                - evaluator
                - drift
                - capture
                - /job/drift.yaml
                - --series=s3://my-bucket/drift
                - --baseline-captures=3
                - --metrics-push=http://pushgateway:9091
              envFrom:
                - secretRef: {name: evaluator-keys}
              resources:
                requests: {cpu: "1", memory: 1Gi}
              volumeMounts:
                - {name: job, mountPath: /job}
          volumes:
            - name: job
              configMap: {name: evaluator-drift}
