//go:build system

package differential

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"time"

	"readygate/test/fixture"
)

// A refusalError is an answer that will not change, unlike any other error of a program that is starting.
type refusalError struct{ error }

// refusedInLog matches what the programs log when they, or the other side, turn a credential down.
var refusedInLog = regexp.MustCompile(`.*(x509: |rejected connection.*etcd\.crl|remote error: tls|Unauthorized|is forbidden: User "(elsewhere|system:anonymous)").*`)

// run starts p and returns why it does not do its job, or "". The verdict rests on
// evidence either way: a program that only takes too long fails the test.
func (m *master) run(p program) (why string) {
	processes := []*fixture.Process{m.start(p)}
	var serves func() error
	switch p {
	case etcd:
		processes = append(processes, m.start(otherMember))
		serves = func() error { return m.etcdServes(processes[0]) }
	case apiserver:
		serves = m.apiserverServes
	case scheduler:
		serves = m.giveSchedulerWork()
	case controllerManager:
		serves = m.giveControllerManagerWork()
	}
	fixture.Eventually(m, func() error {
		err := serves()
		log := processes[0].Stderr()
		switch _, final := errors.AsType[refusalError](err); {
		case final:
			why = err.Error()
		case processes[0].Exited():
			why = "it exits: " + processes[0].Wait(m).LastLine()
		case err != nil:
			for _, process := range processes[1:] {
				log += process.Stderr()
			}
			if why = refusedInLog.FindString(log); why == "" {
				return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-3000):])
			}
		}
		return nil
	})
	return why
}

// etcdServes wants an answer to the apiserver's certificate, and a connection with the other member in each direction.
func (m *master) etcdServes(own *fixture.Process) error {
	// It is healthy when a linearizable read succeeds, which takes both members.
	if _, err := m.send(request{url: "https://{etcd}/health", ca: "etcd-ca", as: "apiserver-etcd-client"}); err != nil {
		return err
	}
	for _, direction := range []string{"stream-reader-type", "stream-writer-type"} {
		if !regexp.MustCompile(`established TCP streaming connection with remote peer.*` + direction).MatchString(own.Stderr()) {
			return errors.New("its log has no connection with a " + direction)
		}
	}
	return nil
}

// apiserverServes wants it to be ready, to let an administrator store a Secret, and to accept a token that it has issued.
func (m *master) apiserverServes() error {
	if _, err := m.admin("/readyz", ""); err != nil {
		return err
	}
	name := newName()
	for _, kind := range []string{"secrets", "serviceaccounts"} {
		if _, err := m.admin("/api/v1/namespaces/default/"+kind, `{"metadata": {"name": %q}}`, name); err != nil {
			return err
		}
	}
	issued, err := m.admin("/api/v1/namespaces/default/serviceaccounts/"+name+"/token", "{}")
	if err != nil {
		return err
	}
	return m.accepts(issued.Status.Token)
}

func (m *master) accepts(token string) error {
	_, err := m.send(request{url: "https://{apiserver}/api", ca: "ca", token: token})
	return err
}

// giveSchedulerWork returns a test of whether a new pod has been given a node.
func (m *master) giveSchedulerWork() func() error {
	name := newName()
	m.create("/api/v1/nodes", `{"metadata": {"name": %q}, "status": {"allocatable": {"pods": "100", "cpu": "1", "memory": "1Gi"}}}`, name)
	m.create("/api/v1/namespaces/default/pods", `{"metadata": {"name": %q}, "spec": {"containers": [{"name": "c", "image": "i"}], "tolerations": [{"operator": "Exists"}]}}`, name)
	return func() error {
		pod, err := m.admin("/api/v1/namespaces/default/pods/"+name, "")
		if err == nil && pod.Spec.NodeName == "" {
			return errors.New("the pod has no node")
		}
		return err
	}
}

// giveControllerManagerWork returns a test of whether a new namespace has got its account, and that a token which the apiserver accepts.
func (m *master) giveControllerManagerWork() func() error {
	name := newName()
	m.create("/api/v1/namespaces", `{"metadata": {"name": %q}}`, name)
	in, asked := "/api/v1/namespaces/"+name, false
	return func() error {
		if _, err := m.admin(in+"/serviceaccounts/default", ""); err != nil {
			return err
		}
		if !asked {
			m.create(in+"/secrets", `{"type": "kubernetes.io/service-account-token", "metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "default"}}}`)
			asked = true
		}
		secret, err := m.admin(in+"/secrets/token", "")
		if err != nil || len(secret.Data["token"]) == 0 {
			return errors.Join(err, errors.New("the secret has no token"))
		}
		return m.accepts(string(secret.Data["token"]))
	}
}

func newName() string { return fmt.Sprintf("n%x", rand.Uint64()) }

// A request is made with healthy credentials. With a body it is a POST.
type request struct {
	url, body string
	ca, as    string // names of certificates
	token     string
}

// An object has the fields of the apiserver's answers that are looked at.
type object struct {
	Spec   struct{ NodeName string }
	Status struct{ Token string }
	Data   map[string][]byte
}

func (m *master) admin(path, body string, args ...any) (object, error) {
	return m.send(request{url: "https://{apiserver}" + path, body: fmt.Sprintf(body, args...), ca: "ca", as: "admin"})
}

func (m *master) create(path, body string, args ...any) {
	_, err := m.admin(path, body, args...)
	fixture.Must(m, err)
}

func (m *master) send(r request) (answer object, err error) {
	config := &tls.Config{RootCAs: m.pki.certs[r.ca].Pool()}
	if r.as != "" {
		// Whichever CAs the server says that it trusts.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(m.pki.certs[r.as].TLS()), nil }
	}
	method := http.MethodGet
	if r.body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(m.Context(), method, m.expand(r.url), strings.NewReader(r.body))
	fixture.Must(m, err)
	req.Header.Set("Content-Type", "application/json")
	timeout := 2 * time.Second // a program may listen long before it answers
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	if r.token != "" || r.body != "" {
		timeout = fixture.Patience
	}
	client := http.Client{Timeout: timeout, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Do(req)
	if err != nil && strings.Contains(err.Error(), "tls: ") {
		return answer, refusalError{err}
	} else if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&answer) // some answers are plain text
	switch err := fmt.Errorf("%s answers %s", req.URL.Path, response.Status); {
	case response.StatusCode == http.StatusUnauthorized:
		return answer, refusalError{err}
	case response.StatusCode >= http.StatusMultipleChoices:
		return answer, err
	}
	return answer, nil
}
