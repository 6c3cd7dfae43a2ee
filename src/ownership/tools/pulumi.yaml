preset: Pulumi
description: Pulumi's Kubernetes provider.
rank: 11
name: pulumi
otherUsers: everyone who may run Pulumi here, and the account of its operator
# Server-side, each resource has a name of its own with a random suffix. Client-side there is no suffix. Its Helm
# releases, and older versions, are named after the provider's binary.
fieldManagers: ["pulumi-kubernetes*", "pulumi-resource-kubernetes*"]
# It sets app.kubernetes.io/managed-by only client-side, and that label names no stack.
claimsByFieldManager: true
# A …Patch resource changes a part of another's object, such as aws-auth.
claimsOnlyWhatItMade: true
changeIt: change it in the Pulumi program, and run `pulumi up`
pauseIt: hold back `pulumi up`
ifDeferred: Pulumi stops at such a field, before Tenure is asked, without pulumi.com/patchForce or enablePatchForce
toKeep: give the resource the option retainOnDelete, or run `pulumi state delete`
