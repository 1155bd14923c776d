package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport/secure"
)

// manifest is the command lines and the variables of a file under docs/deploy.
type manifest struct {
	commands [][]string
	env      []string
}

func readManifest(t *testing.T, file string) (m manifest) {
	text, err := os.ReadFile("../../docs/deploy/" + file)
	orFatal(t, err)
	for _, list := range regexp.MustCompile(`(?:args|command):( \[.*\]|(?:\s+- \S+)+)`).FindAllSubmatch(text, -1) {
		m.commands = append(m.commands, regexp.MustCompile(`[^\s,\[\]]{2,}`).FindAllString(string(list[1]), -1))
	}
	for _, v := range regexp.MustCompile(`(ONEHOP_\w+)(?::|\s+value:) (\S+)`).FindAllSubmatch(text, -1) {
		m.env = append(m.env, fmt.Sprintf("%s=%s", v[1], v[2]))
	}
	return m
}

// stage stands in for a container engine. A container is a process with a
// loopback address of its own, which is a new one at every start.
type stage struct {
	manifest
	t               *testing.T
	dir             string
	names           *names
	port, adminPort string
	service         string // the name of all the containers
	started         int
	running         map[string]container
}

type container struct {
	*job
	ip string
}

func newStage(t *testing.T, file, service string) *stage {
	if testing.Short() {
		t.Skip("it runs many processes")
	}
	t.Parallel()
	hold := func() string { // a port that nobody else has on every address
		l, err := net.Listen("tcp", "127.0.0.1:0")
		orFatal(t, err)
		t.Cleanup(func() { l.Close() })
		return fmt.Sprint(":", l.Addr().(*net.TCPAddr).Port)
	}
	s := &stage{
		manifest: readManifest(t, file), t: t, dir: t.TempDir(), names: serveNames(t),
		port: hold(), adminPort: hold(), service: service, running: map[string]container{},
	}
	for _, name := range []string{"secret", "admin-password"} {
		shell{t: t}.run("secret", "create", filepath.Join(s.dir, name)).exits(exitDone)
		orFatal(t, os.Chmod(filepath.Join(s.dir, name), 0o444))
	}
	cert, key := newAuthority(t).issue(time.Hour)
	orFatal(t, os.Rename(cert, filepath.Join(s.dir, "admin-cert")))
	orFatal(t, os.Rename(key, filepath.Join(s.dir, "admin-key")))
	return s
}

// inside rewrites a manifest's words for a container's address, ports and mounts.
func (s *stage) inside(name, ip string, words []string) []string {
	r := strings.NewReplacer("$(POD_NAME)", name, "$(POD_IP)", ip, "0.0.0.0", ip, ":7101", s.port, ":7180", s.adminPort,
		"/data", filepath.Join(s.dir, name), "/etc/onehop", s.dir, "/run/secrets", s.dir)
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = r.Replace(word)
	}
	return words
}

func (s *stage) shell(name, ip string, env []string) shell {
	return shell{s.t, append(s.inside(name, ip, env), nameServer+"="+s.names.addr)}
}

// exec runs commands with the variables that the manifest gives its containers.
func (s *stage) exec() shell { return s.shell("exec", "127.0.0.1", s.env) }

func (s *stage) start(name string, command []string) {
	s.started++
	ip := fmt.Sprint("127.0.71.", s.started)
	s.names.set(ip, s.service, name, name+"."+s.service)
	s.running[name] = container{s.shell(name, ip, s.env).run(s.inside(name, ip, command)...), ip}
}

func (s *stage) stop(name string) {
	c := s.running[name]
	c.signal(syscall.SIGTERM).exits(exitDone)
	s.names.set(c.ip)
}

func (s *stage) powerCut() {
	for _, c := range s.running {
		c.signal(os.Kill)
	}
	for _, c := range s.running {
		<-c.done
		s.names.set(c.ip)
	}
}

// probe waits until a path of the container's admin port has a status.
func (s *stage) probe(name, path string, want int) {
	s.t.Helper()
	anyone := &tls.Config{InsecureSkipVerify: true} // as the kubelet has it
	c, prober := s.running[name], http.Client{Timeout: giveUp, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: anyone}}
	c.await("listening at")
	for deadline := time.Now().Add(giveUp); ; time.Sleep(20 * time.Millisecond) {
		reply, err := prober.Get("https://" + c.ip + s.adminPort + path)
		if err == nil && reply.Body.Close() == nil && reply.StatusCode == want {
			return
		} else if time.Now().After(deadline) {
			c.fail("%s gives %v, %v; want status %d", path, reply, err, want)
		}
	}
}

// load counts on many keys through one client, which knows only the service's
// name. The function that it returns stops it, and checks that no call failed or was lost.
func (s *stage) load() (finish func()) {
	creds, err := secure.LoadSecret(filepath.Join(s.dir, "secret"))
	orFatal(s.t, err)
	c, err := client.Dial(s.t.Context(), []string{s.service + s.port}, client.WithNetwork(s.names), client.WithCredentials(creds), client.WithTimeout(giveUp))
	orFatal(s.t, err)
	const keys = 20
	running, stop := context.WithCancel(s.t.Context())
	var caller sync.WaitGroup
	caller.Go(func() {
		defer c.Close()
		for i, left := 0, keys; left > 0; i++ {
			if n, err := c.Incr(s.t.Context(), fmt.Sprint(i%keys), 1); err != nil || n != int64(i/keys+1) {
				s.t.Errorf("call %d gave %d, %v", i, n, err)
				return
			}
			select {
			case <-running.Done():
				left-- // a last round of every key
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	s.t.Cleanup(caller.Wait)
	return func() { stop(); caller.Wait() }
}

func TestKubernetesLifeCycle(t *testing.T) {
	s, founder := newStage(t, "kubernetes/onehop.yaml", "onehop"), readManifest(t, "kubernetes/init.yaml")
	pods := []string{"onehop-0", "onehop-1", "onehop-2"}
	start := func(status int, pods ...string) {
		t.Helper()
		for _, pod := range pods {
			s.start(pod, s.commands[0])
		}
		for _, pod := range pods {
			s.probe(pod, "/healthz", http.StatusOK)
			s.probe(pod, "/readyz", status)
		}
	}
	initJob := func() *job { return s.shell("", "", founder.env).run(s.inside("", "", founder.commands[0])...) }

	start(http.StatusServiceUnavailable, pods...)
	initJob().await("founded the cluster")
	s.exec().settled("3")
	s.probe(pods[0], "/metrics", http.StatusUnauthorized)
	s.shell("", "", []string{"ONEHOP_SEEDS=onehop:7101"}).run("status").exits(exitFailed, "secret")
	finish := s.load()

	for _, pod := range slices.Backward(pods) { // a rolling update
		s.stop(pod)
		start(http.StatusOK, pod)
	}

	start(http.StatusOK, "onehop-3")
	s.exec().settled("4")
	s.exec().run("leave", "onehop-3").exits(exitDone)
	s.running["onehop-3"].await("onehop-3 has left")
	s.exec().settled("3")
	select {
	case <-s.running["onehop-3"].done:
		t.Fatal("the node that left has exited, so it would be started again, and rejoin")
	default:
		s.stop("onehop-3")
	}
	delete(s.running, "onehop-3")

	s.powerCut()
	start(http.StatusOK, pods...)
	initJob().await("already founded")
	s.exec().settled("3")
	finish()
}

func TestComposeLifeCycle(t *testing.T) {
	s := newStage(t, "compose.yaml", "nodes")
	up := func() {
		for i, name := range []string{"a", "b", "c"} {
			s.start(name, s.commands[i])
		}
	}
	up()
	s.exec().run("init").exits(exitDone)
	s.exec().settled("3")
	finish := s.load()
	s.powerCut()
	up()
	s.exec().settled("3")
	finish()
}
