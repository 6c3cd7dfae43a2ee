# What a user of OPA would write. It locks whole objects and reads no managedFields, which is less
# work than Tenure does.
package system

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": allowed,
}}

default allowed := true

allowed := false if {
	input.request.userInfo.username != "system:serviceaccount:flux-system:kustomize-controller"
	input.request.oldObject.metadata.labels["kustomize.toolkit.fluxcd.io/name"]
	some part in ["spec", "data"]
	input.request.object[part] != input.request.oldObject[part]
}
