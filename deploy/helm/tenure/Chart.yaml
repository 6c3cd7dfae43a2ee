apiVersion: v2
name: tenure
description: An admission webhook that makes ownership binding
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
