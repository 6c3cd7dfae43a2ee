# Refuses anyone else's edit of what the example operator writes.
apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: greeter
spec:
  mode: Enforce
  match:
    resources: [configmaps, deployments.apps]
  managers:
    - name: greeter
      subjects: [{kind: ServiceAccount, namespace: greeter, name: greeter}]
      fieldManagers: [greeter]
