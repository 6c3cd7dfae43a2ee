apiVersion: tenure.dev/v1alpha1
kind: PolicyTest
policies: [../policies/argo-cd.yaml]
defaults:
  object: web.yaml
  heldBy: argocd:shop
cases:
  - name: a person cannot delete it
    write: {user: alice, delete: true}
    expect: {verdict: Deny, reason: Claimed, refused: true}
  - name: an edit in Argo CD's web page is a hand edit
    write: {user: "system:serviceaccount:argocd:argocd-server", patch: {spec: {replicas: 3}}}
    expect: {verdict: Deny, reason: FieldConflict}
  - name: Argo CD prunes it
    write: {manager: argocd, delete: true}
    expect: Allow
  - name: other namespaces are not guarded
    object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: staging}, data: {a: "1"}}
    write: {user: alice, delete: true}
    expect: Allow
  - name: the on-call team gets past an unlock
    steps: &unlock
      - write: {user: bob, groups: [sre], unlock: {reason: INC-42}}
        expect: Allow
    write: {user: bob, groups: [sre], patch: {spec: {replicas: 9}}}
    expect: {verdict: Allow, reason: Unlocked}
  - name: an unlock expires
    steps: *unlock
    write: {user: bob, groups: [sre], after: 2h, patch: {spec: {replicas: 9}}}
    expect: Deny
