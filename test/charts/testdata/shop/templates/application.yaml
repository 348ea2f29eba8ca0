{{- $stored := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata:
  name: password
  namespace: {{ .Release.Namespace }}
data:
  password: {{ if and $stored (not .Values.random) }}{{ $stored.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  level: {{ .Values.level | quote }}
  limit: {{ .Values.limit | quote }}
  release: {{ .Release.Name }}
  retired: {{ .Capabilities.APIVersions.Has "policy/v1beta1" | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Minor | quote }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: {{ .Release.Namespace }}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "127.0.0.1:1/web:v1"}]
---
apiVersion: $NS.test/v1
kind: Gadget
metadata:
  name: own
  # Helm 4 may render an install before the server lists the chart's own kinds, so the tools are not compared on this.
  labels: {served: {{ .Capabilities.APIVersions.Has "$NS.test/v1/Gadget" | quote }}}
{{- if .Values.cache }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cache
{{- end }}
