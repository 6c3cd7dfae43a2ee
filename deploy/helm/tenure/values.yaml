image:
  # No image is published. Build one, push it, and name it here.
  repository: tenure
  # The default is the chart's appVersion.
  tag: ""
imagePullSecrets: []

replicas: 2

# More flags for `tenure serve`, such as --log=debug.
extraArgs: []

# The memory limit covers the most that Tenure lets itself buffer. A CPU limit only adds latency.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
# A high priority is wise under failurePolicy Fail. On GKE, system-cluster-critical takes a ResourceQuota.
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []

certManager:
  # Name an issuer to have cert-manager sign the certificate, in place of Tenure's own CA.
  issuer: {kind: Issuer, name: ""}

crd:
  # Take over a CRD that another installation left behind. Helm also needs
  # --take-ownership and --force-conflicts for that.
  adopt: false
