preset: Velero
description: Velero, which may restore others' objects.
rank: 9
name: velero
accounts: [velero/velero, velero/velero-server, openshift-adp/velero]
seenAs: [velero-server]
restores: true
restoreLabel: {label: velero.io/restore-name}
