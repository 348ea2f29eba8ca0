package status

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// service waits only for a load balancer. Endpoints are their workload's affair.
func (s *scene) service(service *corev1.Service) Report {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return withoutHealth(s, service)
	}
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		return Report{Status: Active, Message: join(" at ", "load balancer ready", cmp.Or(ingress[0].IP, ingress[0].Hostname))}
	}
	f := progress("Pending", "the load balancer has no address yet")
	outcome := func(e *corev1.Event) bool {
		return isWarning(e) || withReason("EnsuredLoadBalancer", "IPAllocated")(e)
	}
	if e := s.lastEvent(service, outcome); e != nil && isWarning(e) {
		f.status, f.reason, f.detail, f.since = Blocked, e.Reason, e.Message, firstSeen(e)
	}
	return explain("", f)
}
