//go:build node

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"readygate/test/bench/score"
	"readygate/test/bench/usage"
	"readygate/test/fixture"
	"readygate/test/node/kubeadm"
)

// A kubeadmBench is a running master, and a client of its containerd.
type kubeadmBench struct {
	*kubeadm.Master

	t       testing.TB
	runtime cri.RuntimeServiceClient
}

func connect(t testing.TB, m *kubeadm.Master) kubeadmBench {
	conn, err := grpc.NewClient("unix://"+m.Path("/run/containerd/containerd.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	fixture.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return kubeadmBench{Master: m, t: t, runtime: cri.NewRuntimeServiceClient(conn)}
}

// beforeKubeadm returns a lone master on which "kubeadm init" can run, with or without "init --kubeadm"'s holds.
func beforeKubeadm(t testing.TB, held bool) *kubeadm.Master {
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.AddEtcdDisk()
	m.Boot()
	if m.AwaitImages(); held {
		m.InstallReadygate()
		m.Sh("readygate init --kubeadm " + kubeadm.ConfigPath + " >/etc/readygate/config.yaml; readygate units sync")
	}
	return m
}

// kubeadmStarts times "kubeadm init" and then a reboot, by turns with and without readygate.
func kubeadmStarts(t testing.TB, rounds int) series {
	got := series{}
	for range rounds {
		for name, held := range map[string]bool{"held": true, "plain": false} {
			m := beforeKubeadm(t, held)
			began := time.Now()
			m.Init()
			got["init-"+name] = append(got["init-"+name], score.Millis(time.Since(began)))
			m.PowerOff() // a shutdown would wait 90 s for containerd's shims
			began = time.Now()
			m.Boot()
			m.Must(append([]string{"sh", "-c", `until "$@" 2>/dev/null; do sleep 0.1; done`, "sh"}, kubeadm.API("/readyz")...)...)
			got["reboot-"+name] = append(got["reboot-"+name], score.Millis(time.Since(began)))
			m.PowerOff()
		}
	}
	return got
}

// latePods opens one gate for a held pod and for a wrap, when the wrap has first timed out after span.
func latePods(t testing.TB, span time.Duration) series {
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.RunKubeletAlone()
	m.InstallReadygate()
	m.WriteFile("/etc/readygate/config.yaml", "gates: {late: {timeout: 1s, checks: [{file: /run/late}], holds: [pod/held]}}\n", 0o644)
	m.Boot()
	m.AwaitImages()
	m.Must("readygate", "units", "sync")
	m.AddPod("held")
	m.AddWrappedPod("wrapped", "--file=/host/late", "--timeout=1s")
	b := connect(t, m)
	b.awaitHeld("held", 0)
	t.Logf("booted")
	time.Sleep(span)
	b.awaitNextExit("wrapped")
	opened := time.Now()
	m.WriteFile("/run/late", "open\n", 0o644)
	held := b.startedAfter("held", opened)
	m.Await(kubeadm.Running("pause wrapped")...)
	return series{"held": {held}, "wrapped": {b.startedAfter("wrapped", opened)}}
}

func pods(t testing.TB, rounds int) series {
	m := beforeKubeadm(t, true)
	m.Init()
	m.AwaitReady()
	b := connect(t, m)

	got := series{}
	time.Sleep(15 * time.Second) // for the boot to be over
	for range 12 * rounds {
		time.Sleep(time.Second)
		got["pss"] = append(got["pss"], b.memory())
	}
	for i, phase := range score.Phases(rounds, time.Second) {
		got["early"] = append(got["early"], b.release(fmt.Sprint("early-", i), phase))
		got["open"] = append(got["open"], b.release(fmt.Sprint("open-", i), 12*time.Second+phase))
		got["between"] = append(got["between"], b.release(fmt.Sprint("between-", i), 2*time.Second+phase))
		got["volume"] = append(got["volume"], b.replaceVolume(phase))
	}
	got["stats"] = b.statsDuringHolds(time.Duration(rounds) * 6 * time.Second)
	m.Must("systemctl", "stop", "kubelet") // it would remove a sandbox that it does not know
	config, sandbox := b.runSandbox()
	for range rounds {
		for _, step := range []string{"remove", "sync"} {
			m.Must("readygate", "units", step)
			for range 20 {
				got[step] = append(got[step], b.createContainer(config, sandbox))
			}
		}
	}
	return got
}

// memory returns the PSS of all of readygate's processes.
func (b kubeadmBench) memory() (sum float64) {
	for pid := range strings.FieldsSeq(b.Must("pgrep", "readygate")) {
		sum += usage.Proportional(b.t, b.Path("/proc/"+pid))
	}
	return sum
}

// awaitHeld returns once a pod has waited for so long.
func (b kubeadmBench) awaitHeld(pod string, span time.Duration) {
	b.Eventually(kubeadm.Waiter(pod)...)
	time.Sleep(span)
}

// hold has one gate hold these pods until a file comes, which is named after the first.
func (b kubeadmBench) hold(pods ...string) {
	b.WriteFile("/etc/readygate/conf.d/bench.yaml", fmt.Sprintf("gates: {bench: {checks: [{file: /run/%s}], holds: [pod/%s]}}\n", pods[0], strings.Join(pods, ", pod/")), 0o644)
	b.Must("readygate", "units", "sync")
}

// release times a new pod from its gate's opening, after it was held for so long.
func (b kubeadmBench) release(pod string, held time.Duration) float64 {
	b.hold(pod)
	b.AddPod(pod)
	b.awaitHeld(pod, held)
	opened := time.Now()
	b.WriteFile("/run/"+pod, "open\n", 0o644)
	defer b.Must("rm", kubeadm.Manifest(pod))
	return b.startedAfter(pod, opened)
}

// statsDuringHolds times ListContainerStats while four pods begin to be held, a second apart, and for span after that.
func (b kubeadmBench) statsDuringHolds(span time.Duration) (millis []float64) {
	pods := []string{"stats-a", "stats-b", "stats-c", "stats-d"}
	b.hold(pods...)
	asking, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		var err error
		for ; asking.Err() == nil && err == nil; time.Sleep(50 * time.Millisecond) {
			began := time.Now()
			_, err = b.runtime.ListContainerStats(context.Background(), &cri.ListContainerStatsRequest{Filter: &cri.ContainerStatsFilter{}})
			millis = append(millis, score.Millis(time.Since(began)))
		}
		done <- err
	}()
	for _, pod := range pods {
		b.AddPod(pod)
		time.Sleep(time.Second)
	}
	b.awaitHeld(pods[len(pods)-1], span)
	stop()
	fixture.Must(b.t, <-done)
	for _, pod := range pods {
		b.Must("rm", kubeadm.Manifest(pod))
	}
	return millis
}

// replaceVolume times the scheduler from a new kubeconfig, after a crash.
func (b kubeadmBench) replaceVolume(phase time.Duration) float64 {
	const kubeconfig = "/etc/kubernetes/scheduler.conf"
	b.Sh("systemctl stop kubelet; cp " + kubeconfig + " " + kubeconfig + ".new; : >" + kubeconfig)
	b.Crash("kube-scheduler")
	b.Must("systemctl", "start", "kubelet")             // which has forgotten its back-off
	b.awaitHeld("kube-scheduler", 11*time.Second+phase) // with a back-off from that crash under way
	opened := time.Now()
	fixture.Must(b.t, os.Rename(b.Path(kubeconfig+".new"), b.Path(kubeconfig)))
	return b.startedAfter("kube-scheduler", opened)
}

// list returns a pod's containers that are in a state.
func (b kubeadmBench) list(pod string, state cri.ContainerState) []*cri.Container {
	list, err := b.runtime.ListContainers(context.Background(), &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
		State: &cri.ContainerStateValue{State: state}, LabelSelector: map[string]string{"io.kubernetes.pod.name": pod + "-" + b.Name},
	}})
	fixture.Must(b.t, err)
	return list.GetContainers()
}

func (b kubeadmBench) awaitNextExit(pod string) {
	began := time.Now()
	isNew := func(c *cri.Container) bool { return c.GetCreatedAt() > began.UnixNano() }
	for !slices.ContainsFunc(b.list(pod, cri.ContainerState_CONTAINER_EXITED), isNew) {
		if time.Sleep(time.Second); time.Since(began) > kubeadm.Patience {
			b.t.Fatalf("kubelet has not restarted %s", pod)
		}
	}
}

// startedAfter goes by containerd's own record. A node shares the host's clock.
func (b kubeadmBench) startedAfter(pod string, opened time.Time) (millis float64) {
	fixture.Eventually(b.t, func() error {
		running := b.list(pod, cri.ContainerState_CONTAINER_RUNNING)
		if len(running) == 0 {
			return fmt.Errorf("%s does not run", pod)
		}
		answer, err := b.runtime.ContainerStatus(context.Background(), &cri.ContainerStatusRequest{ContainerId: running[0].GetId()})
		millis = score.Millis(time.Unix(0, answer.GetStatus().GetStartedAt()).Sub(opened))
		return err
	})
	if millis <= 0 {
		b.t.Fatalf("%s started %.0f ms before its gate opened", pod, -millis)
	}
	return millis
}

// runSandbox starts a static pod that is not held. For any other kind, the plugin does less.
func (b kubeadmBench) runSandbox() (*cri.PodSandboxConfig, string) {
	config := &cri.PodSandboxConfig{
		Metadata:    &cri.PodSandboxMetadata{Name: "other-" + b.Name, Namespace: "default", Uid: strings.Repeat("0", 32)},
		Annotations: map[string]string{"kubernetes.io/config.source": "file"},
		Linux: &cri.LinuxPodSandboxConfig{SecurityContext: &cri.LinuxSandboxSecurityContext{
			NamespaceOptions: &cri.NamespaceOption{Network: cri.NamespaceMode_NODE},
		}},
	}
	sandbox, err := b.runtime.RunPodSandbox(context.Background(), &cri.RunPodSandboxRequest{Config: config})
	fixture.Must(b.t, err)
	return config, sandbox.GetPodSandboxId()
}

// createContainer times the one call in which containerd asks the plugin.
func (b kubeadmBench) createContainer(config *cri.PodSandboxConfig, sandbox string) float64 {
	began := time.Now()
	made, err := b.runtime.CreateContainer(context.Background(), &cri.CreateContainerRequest{
		PodSandboxId: sandbox, SandboxConfig: config,
		Config: &cri.ContainerConfig{Metadata: &cri.ContainerMetadata{Name: "main"}, Image: &cri.ImageSpec{Image: kubeadm.PauseImage}},
	})
	took := time.Since(began)
	fixture.Must(b.t, err)
	_, err = b.runtime.RemoveContainer(context.Background(), &cri.RemoveContainerRequest{ContainerId: made.GetContainerId()})
	fixture.Must(b.t, err)
	return score.Millis(took)
}
