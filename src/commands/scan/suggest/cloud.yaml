# The kinds that stand for something in a cloud, which goes when its object is deleted.
#
# A kind belongs to the first provider that has its discovery `category`, or that has a pattern for its PLURAL.GROUP in
# `resources` and none in `except`. `*` is any text.

- name: Crossplane
  category: managed

# The bare group holds the controllers' own settings.
- name: AWS Controllers for Kubernetes
  resources: ["*.*.services.k8s.aws"]

- name: Config Connector
  resources: ["*.*.cnrm.cloud.google.com"]
  except: ["*.core.cnrm.cloud.google.com"]

# The add-ons of AKS and Arc share its domain.
- name: Azure Service Operator
  resources: ["*.*.azure.com"]
  except:
    - "*.acn.azure.com"
    - "*.aks.azure.com"
    - "*.arc.azure.com"
    - "*.clusterconfig.azure.com"
    - "*.fleet.azure.com"
    - "*.karpenter.azure.com"
    - "*.kubernetes.azure.com"
    - "*.monitor.azure.com"
    - "*.serviceoperator.azure.com"

# Its controllers delete Machines all day.
- name: Cluster API
  resources: [clusters.cluster.x-k8s.io]
