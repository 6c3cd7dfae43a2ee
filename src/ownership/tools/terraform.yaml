preset: Terraform
description: Terraform's and OpenTofu's Kubernetes provider.
rank: 6
name: terraform
alsoCalled: [tofu, opentofu, tf, atlantis]
otherUsers: everyone who may run Terraform here
# Typed resources are named after the provider's User-Agent; kubernetes_manifest applies as Terraform.
fieldManagers: [HashiCorp, Terraform]
claimsByFieldManager: true
changeIt: change it in the Terraform configuration, and apply
pauseIt: hold back `terraform apply`
toKeep: take it out of the state, with a `removed` block or `terraform state rm`
