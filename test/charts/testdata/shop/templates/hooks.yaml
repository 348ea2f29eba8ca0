{{- range $name, $hook := dict "prepare" "pre-install:0" "seed" "post-install:0" "migrate" "pre-install,pre-upgrade:-1" "announce" "post-install,post-upgrade:5" "revert" "pre-rollback:0" "reverted" "post-rollback:0" "drain" "pre-delete:0" "wipe" "post-delete:0" "check" "test:0" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ (split ":" $hook)._0 }}
    helm.sh/hook-weight: {{ (split ":" $hook)._1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: app, image: "127.0.0.1:1/job:{{ if eq $name "migrate" }}{{ $.Values.migration }}{{ else }}v1{{ end }}"}]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bootstrap
  annotations: {helm.sh/hook: pre-install}
data:
  upgrade: {{ .Release.IsUpgrade | quote }}
