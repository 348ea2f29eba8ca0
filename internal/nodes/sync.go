package nodes

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// retries is what a kubelet knows of a pod beyond its status, by container name. The empty name is the sandbox.
type retries map[string]attempt

type attempt struct {
	next      time.Time // when the container's state is due to change
	behaviour Behaviour // which set that time; another one does not wait for it
	pulls     int32
}

// sync moves one pod one step on. What the step did counts only once the status is written, so a step
// that was taken from an outdated copy of the pod leaves no trace.
func (s *Simulator) sync(ctx context.Context, name types.NamespacedName) error {
	pod := s.findPod(name)
	if pod == nil {
		return nil
	}
	var err error
	p := s.newPodSync(pod)
	gone := false
	switch s.stateOf(pod.Spec.NodeName) {
	case foreign:
		return nil
	case notReady:
		p.loseContact()
	case removed:
		gone = true
		p.stop()
	case ready:
		if pod.DeletionTimestamp == nil {
			err = p.advance(ctx)
		} else if gone = !p.has(Linger); gone {
			p.stop()
		}
	}
	if err != nil {
		return err
	}
	if gone {
		return s.confirmDeletion(ctx, pod, p)
	}
	return s.commit(ctx, pod, p)
}

func (s *Simulator) newPodSync(pod *corev1.Pod) *podSync {
	p := &podSync{simulator: s, pod: pod.DeepCopy(), now: metav1.Now(), retries: retries{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(p.retries, s.retries[pod.UID])
	return p
}

func (s *Simulator) commit(ctx context.Context, before *corev1.Pod, p *podSync) error {
	if !equality.Semantic.DeepEqual(before.Status, p.pod.Status) {
		if _, err := s.client.CoreV1().Pods(before.Namespace).UpdateStatus(ctx, p.pod, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	s.recordForPod(before, p.events)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retries[before.UID] = p.retries
	for _, a := range p.retries {
		if a.next.After(p.now.Time) {
			s.queue.AddAfter(nameOf(before), time.Until(a.next))
		}
	}
	return nil
}

// confirmDeletion writes the final status only if a finalizer keeps the pod for someone to read it.
func (s *Simulator) confirmDeletion(ctx context.Context, pod *corev1.Pod, p *podSync) error {
	if len(pod.Finalizers) > 0 {
		if err := s.commit(ctx, pod, p); err != nil {
			return err
		}
	}
	options := metav1.NewDeleteOptions(0)
	options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil
	}
	if err := s.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
