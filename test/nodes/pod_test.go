package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/nodes"
	"github.com/davit-k8s/davit/test/harness"
)

const (
	isReady   = "[Ready=True()]"
	isUnready = "[Ready=False(ContainersNotReady)]"
	noSandbox = "[PodReadyToStartContainers=False()]"
)

func TestImageTagChoosesWhatThePodDoes(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		image, initImage string
		policy           corev1.RestartPolicy
		status, events   []string
	}{
		"healthy": {
			image:  "localhost:5000/app:v1",
			status: []string{"phase=Running", isReady, "agent:running restarts=0", "localhost:5000/app@sha256:"},
			events: []string{"Normal Pulled spec.containers{agent}", "Created container: agent", "Started container agent"},
		},
		"a word in the name is not a tag": {image: "app-crash:nocrash", status: []string{isReady}},
		"missing image": {
			image:  "app:v2-missing",
			status: []string{"phase=Pending", isUnready, `agent:ImagePullBackOff(Back-off pulling image "app:v2-missing"`},
			events: []string{`Pulling image "app:v2-missing"`, "Failed to pull image", "Error: ErrImagePull", "Error: ImagePullBackOff"},
		},
		"crash loop": {
			image:  "app:crash",
			status: []string{"phase=Running", isUnready, "agent:CrashLoopBackOff(back-off ", "last:Error(3)"},
			events: []string{"Warning BackOff spec.containers{agent}: Back-off restarting failed container agent in pod app-"},
		},
		"late crash":    {image: "app:crash-late", status: []string{"agent:CrashLoopBackOff", "last:Error(3)"}},
		"one crash":     {image: "app:crash-once", status: []string{isReady, "agent:running restarts=1 last:Error(3)"}},
		"out of memory": {image: "app:oom", status: []string{"agent:CrashLoopBackOff", "last:OOMKilled(137)"}},
		"failing probe": {
			image:  "app:unready",
			status: []string{"phase=Running", isUnready, "agent:running"},
			events: []string{"Warning Unhealthy spec.containers{agent}: Readiness probe failed"},
		},
		"no network": {
			image:  "app:no-network",
			status: []string{"phase=Pending", noSandbox, "agent:ContainerCreating()"},
			events: []string{"Warning FailedCreatePodSandBox : Failed to create pod sandbox"},
		},
		"init container completes": {image: "app:v1", initImage: "app:v1", status: []string{isReady, "migrate:Completed(0) restarts=0"}},
		"init container crashes": {
			image: "app:v1", initImage: "app:crash",
			status: []string{"phase=Pending", "[Initialized=False(ContainersNotInitialized)]", "migrate:CrashLoopBackOff", "agent:PodInitializing"},
			events: []string{"Warning BackOff spec.initContainers{migrate}"},
		},
		"init container fails for good": {
			image: "app:v1", initImage: "app:crash", policy: corev1.RestartPolicyNever,
			status: []string{"phase=Failed", "migrate:Error(3)", "agent:PodInitializing"},
		},
		"task completes": {
			image: "app:v1", policy: corev1.RestartPolicyNever,
			status: []string{"phase=Succeeded", noSandbox, "[Ready=False(PodCompleted)]", "agent:Completed(0)"},
		},
		"task fails": {
			image: "app:crash", policy: corev1.RestartPolicyNever,
			status: []string{"phase=Failed", "[Ready=False(PodFailed)]", "agent:Error(3) restarts=0"},
		},
		"task is retried": {
			image: "app:crash-once", policy: corev1.RestartPolicyOnFailure,
			status: []string{"phase=Succeeded", "agent:Completed(0) restarts=1"},
		},
		"task runs on": {image: "app:endless", policy: corev1.RestartPolicyNever, status: []string{"phase=Running", isReady}},
	}
	env := harness.New(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world{env, t}
			spec := podSpec(test.image)
			spec.RestartPolicy = test.policy
			if test.initImage != "" {
				spec.InitContainers = []corev1.Container{{Name: "migrate", Image: test.initImage}}
			}
			pod := w.createPod(spec)
			w.awaitPod(pod, test.status...)
			w.awaitEvents(pod, test.events...)
		})
	}
}

func TestFailuresPassThroughTheKubeletsStates(t *testing.T) {
	t.Parallel()
	for image, want := range map[string][]string{
		"app:missing":    {"ErrImagePull/0", "ImagePullBackOff/0", "ErrImagePull/0", "ImagePullBackOff/0"},
		"app:crash":      {"Error/0", "Error/1", "CrashLoopBackOff/1", "Error/2", "CrashLoopBackOff/2"},
		"app:crash-late": {"running/0", "Error/0", "running/1", "Error/1", "CrashLoopBackOff/1", "running/2"},
	} {
		t.Run(image, func(t *testing.T) {
			w := newWorld(t)
			pod := w.createPod(podSpec(image))
			watch, err := w.Client.CoreV1().Pods(w.Namespace).Watch(t.Context(),
				metav1.ListOptions{ResourceVersion: pod.ResourceVersion, TimeoutSeconds: new(int64(harness.Timeout.Seconds()))})
			w.must(err)
			defer watch.Stop()

			var got []string
			for event := range watch.ResultChan() {
				for _, c := range event.Object.(*corev1.Pod).Status.ContainerStatuses {
					reason, _, _ := strings.Cut(state(c.State), "(")
					got = append(got, fmt.Sprintf("%s/%d", reason, c.RestartCount))
				}
				if len(got) == len(want) {
					break
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got the states %v, want %v", got, want)
			}
		})
	}
}

func TestJobWithASidecarCompletes(t *testing.T) {
	w := newWorld(t)
	spec := podSpec("app:endless")
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.InitContainers = []corev1.Container{{Name: "mesh", Image: "mesh:v1", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "task"}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}
	jobs := w.Client.BatchV1().Jobs(w.Namespace)
	_, err := jobs.Create(t.Context(), job, metav1.CreateOptions{})
	w.must(err)
	pod := w.awaitPod(&w.awaitReadyPods(1, 1)[0], "mesh:running", "agent:running")

	w.Nodes.Release(pod)

	w.awaitPod(pod, "phase=Succeeded", "mesh:Completed(0)")
	harness.Eventually(t, "the Job has succeeded", func() error {
		job, err := jobs.Get(t.Context(), "task", metav1.GetOptions{})
		if err == nil && job.Status.CompletionTime == nil {
			return fmt.Errorf("its status is %v", &job.Status)
		}
		return err
	})
}

func TestPodWaitsForWhatItRefersTo(t *testing.T) {
	w := newWorld(t)
	spec := podSpec("app:v1")
	spec.Volumes = []corev1.Volume{
		{Name: "extra", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent", Optional: new(true)}}},
		{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "tls-keys"}}},
	}
	spec.Containers[0].Env = []corev1.EnvVar{{Name: "MODE", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}, Key: "mode"},
	}}}
	pod, core := w.createPod(spec), w.Client.CoreV1()
	w.awaitPod(pod, noSandbox, "agent:ContainerCreating()")
	w.awaitEvents(pod, `Warning FailedMount : MountVolume.SetUp failed for volume "v" : secret "tls-keys" not found`)

	_, err := core.Secrets(w.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls-keys"}}, metav1.CreateOptions{})
	w.must(err)
	w.awaitPod(pod, `agent:CreateContainerConfigError(configmap "settings" not found)`)

	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
	_, err = core.ConfigMaps(w.Namespace).Create(t.Context(), settings, metav1.CreateOptions{})
	w.must(err)
	w.awaitPod(pod, "couldn't find key mode in ConfigMap "+w.Namespace+"/settings")

	settings.Data = map[string]string{"mode": "fast"}
	_, err = core.ConfigMaps(w.Namespace).Update(t.Context(), settings, metav1.UpdateOptions{})
	w.must(err)
	w.awaitPod(pod, isReady, "restarts=0")
}

func TestOnePodIsHeldFailedAndReleased(t *testing.T) {
	w := newWorld(t)
	pod, other := w.createPod(podSpec("app:hold")), w.createPod(podSpec("app:hold"))
	w.awaitPod(pod, "phase=Pending", "agent:ContainerCreating()")

	w.Nodes.Release(pod)
	w.awaitPod(pod, isReady)
	w.Nodes.Fail(pod, nodes.Unready)
	w.awaitPod(pod, isUnready, "agent:running restarts=0")
	w.Nodes.Fail(pod, nodes.Crash)
	w.awaitPod(pod, "agent:CrashLoopBackOff")
	w.Nodes.Release(pod)
	w.awaitPod(pod, isReady, "last:Error(3)")

	w.awaitPod(other, "agent:ContainerCreating()")
}

func TestImageCanBePulledOnceItIsMended(t *testing.T) {
	w := newWorld(t)
	image := w.Namespace + ":v1"
	w.Nodes.SetImage(image, nodes.Missing)
	pod := w.createPod(podSpec(image))
	w.awaitPod(pod, "agent:ImagePullBackOff")

	w.Nodes.SetImage(image, nodes.Healthy)

	w.awaitPod(pod, isReady)
}

func TestDigestDiffersOnOneNode(t *testing.T) {
	w := newWorld(t)
	spec := podSpec(w.Namespace + ":v1")
	var pods []*corev1.Pod
	for _, spec.NodeName = range []string{nodes.Name(1), nodes.Name(2)} {
		pods = append(pods, w.awaitPod(w.createPod(spec), isReady))
	}
	usual := pods[0].Status.ContainerStatuses[0].ImageID

	w.Nodes.SetDigest(nodes.Name(1), spec.Containers[0].Image, "sha256:0123")

	w.awaitPod(pods[0], w.Namespace+"@sha256:0123")
	w.awaitPod(pods[1], usual)
}

func TestLingeringPodGoesWhenReleased(t *testing.T) {
	w := newWorld(t)
	lingering, plain := w.awaitPod(w.createPod(podSpec("app:linger")), isReady), w.awaitPod(w.createPod(podSpec("app:v1")), isReady)
	for _, pod := range []*corev1.Pod{lingering, plain} {
		w.must(w.Client.CoreV1().Pods(w.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	}
	w.awaitGone(plain)
	w.awaitPod(lingering, "agent:running")

	w.Nodes.Release(lingering)

	w.awaitGone(lingering)
}

func TestResizeIsAcknowledged(t *testing.T) {
	w := newWorld(t)
	if !w.ServerAtLeast("1.33") {
		t.Skip("the resize subresource is served from Kubernetes 1.33")
	}
	spec := podSpec("app:v1")
	spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	pods, pod := w.Client.CoreV1().Pods(w.Namespace), w.awaitPod(w.createPod(spec), isReady)

	patch := `{"spec":{"containers":[{"name":"agent","resources":{"requests":{"cpu":"250m"}}}]}}`
	_, err := pods.Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "resize")
	w.must(err)

	harness.Eventually(t, "the container has its new request", func() error {
		status := w.awaitPod(pod, "restarts=0").Status.ContainerStatuses[0]
		return holds(status.Resources.Requests.Cpu().String(), "250m")
	})
}
