package nodes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

type event struct{ fieldPath, eventType, reason, message string }

// startRecording uses the kubelet's own recorder, which counts repeats and limits each object's events.
func (s *Simulator) startRecording(ctx context.Context) {
	s.events = record.NewBroadcaster(record.WithContext(ctx))
	s.events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: s.client.CoreV1().Events("")})
}

func (s *Simulator) recordForPod(pod *corev1.Pod, events []event) {
	for _, e := range events {
		s.record(pod.Spec.NodeName, e, referenceTo(pod, e))
	}
}

func referenceTo(pod *corev1.Pod, e event) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name,
		UID: pod.UID, ResourceVersion: pod.ResourceVersion, FieldPath: e.fieldPath,
	}
}

// recordForNode puts the node's name in place of its UID, as the kubelet does.
func (s *Simulator) recordForNode(name, reason string) {
	e := event{eventType: corev1.EventTypeNormal, reason: reason, message: fmt.Sprintf("Node %s status is now: %s", name, reason)}
	s.record(name, e, &corev1.ObjectReference{Kind: "Node", Name: name, UID: types.UID(name)})
}

func (s *Simulator) record(node string, e event, about *corev1.ObjectReference) {
	source := corev1.EventSource{Component: "kubelet", Host: node}
	s.events.NewRecorder(scheme.Scheme, source).Event(about, e.eventType, e.reason, e.message)
}

func (p *podSync) normal(fieldPath, reason, message string) {
	p.events = append(p.events, event{fieldPath, corev1.EventTypeNormal, reason, message})
}

func (p *podSync) warn(fieldPath, reason, message string) {
	p.events = append(p.events, event{fieldPath, corev1.EventTypeWarning, reason, message})
}
