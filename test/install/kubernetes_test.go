package install_test

import (
	"encoding/base64"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

type pod struct {
	GraceSeconds int         `yaml:"terminationGracePeriodSeconds"`
	Containers   []container `yaml:"containers"`
}

type container struct {
	Ports   []port `yaml:"ports"`
	EnvFrom []struct {
		SecretRef struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Env []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	} `yaml:"env"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	} `yaml:"lifecycle"`
}

type port struct {
	Name   string `yaml:"name"`
	Number string `yaml:"containerPort"`
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// readManifest returns the pod of the manifest in docs/cluster.md, once it has seen that the Service and the probes lead to it.
func readManifest(t *testing.T) pod {
	t.Helper()
	page, err := os.ReadFile(root + "/docs/cluster.md")
	if err != nil {
		t.Fatal(err)
	}
	_, block, _ := strings.Cut(string(page), "```yaml\n")
	block, _, _ = strings.Cut(block, "```")
	var deployment struct {
		Spec struct {
			Template struct {
				Metadata struct{ Labels map[string]string }
				Spec     pod
			}
		}
	}
	var service struct {
		Spec struct {
			Selector map[string]string
			Ports    []struct {
				TargetPort string `yaml:"targetPort"`
			}
		}
	}
	documents := yaml.NewDecoder(strings.NewReader(block))
	for _, into := range []any{&deployment, &service} {
		if err := documents.Decode(into); err != nil {
			t.Fatalf("the yaml block of docs/cluster.md is not a Deployment and a Service: %v", err)
		}
	}
	template := deployment.Spec.Template
	if len(template.Spec.Containers) != 1 || len(service.Spec.Ports) != 1 {
		t.Fatal("the manifest must have one container, and its Service one port")
	}
	if app := service.Spec.Selector["app"]; app == "" || app != template.Metadata.Labels["app"] {
		t.Errorf("the Service selects %v, and the pods are %v", service.Spec.Selector, template.Metadata.Labels)
	}
	c := template.Spec.Containers[0]
	for _, name := range []string{service.Spec.Ports[0].TargetPort, c.Readiness.HTTPGet.Port, c.Liveness.HTTPGet.Port} {
		if !slices.Contains(c.Ports, port{name, imagePort}) {
			t.Errorf("the port %q is not the image's %s", name, imagePort)
		}
	}
	return template.Spec
}

// variables expands them as the kubelet does, each from those before it.
func (c container) variables(podIP string) map[string]string {
	variables := map[string]string{}
	for _, v := range c.Env {
		if v.ValueFrom.FieldRef.FieldPath == "status.podIP" {
			v.Value = podIP
		}
		for name, value := range variables {
			v.Value = strings.ReplaceAll(v.Value, "$("+name+")", value)
		}
		variables[v.Name] = v.Value
	}
	return variables
}

func (c container) start(t *testing.T, secret map[string]string) *gatewaytest.Client {
	t.Helper()
	if len(c.EnvFrom) == 1 && c.EnvFrom[0].SecretRef.Name != "" {
		for name, value := range secret {
			t.Setenv(name, value)
		}
	}
	address := need.Address(t)
	ip, _, _ := net.SplitHostPort(address)
	variables := c.variables(ip)
	if got, want := variables["STOMPGATE_ADVERTISE"], "http://"+net.JoinHostPort(ip, imagePort); got != want {
		t.Fatalf("a pod at %s advertises %q", want, got)
	}
	variables["STOMPGATE_ADVERTISE"] = "http://" + address
	for name, value := range variables {
		t.Setenv(name, value)
	}
	return gatewaytest.Start(t, "--listen", address).Client
}

// No Kubernetes is started. Two gateways get the manifest's variables, and are asked what its probes ask.
func TestKubernetesSettingsMakeACluster(t *testing.T) {
	pod := readManifest(t)
	c := pod.Containers[0]
	grace, err := time.ParseDuration(c.variables("")["STOMPGATE_SHUTDOWN_GRACE"])
	if left := time.Duration(pod.GraceSeconds-c.Lifecycle.PreStop.Sleep.Seconds) * time.Second; err != nil || left <= grace {
		t.Errorf("a pod is killed %s after its SIGTERM, and its shutdown grace is %s (%v)", left, grace, err)
	}

	broker := need.StartBroker(t, realbroker.RabbitMQ4, realbroker.Options{Users: []realbroker.User{realbroker.Unrestricted("billing", "secret")}})
	secret := map[string]string{"STOMPGATE_BROKER": "amqp://" + broker.AMQPAddress(), "STOMPGATE_LEDGER": gatewaytest.Postgres.NewLedger(t)}
	first, second := c.start(t, secret), c.start(t, secret)
	first.Get(t, c.Readiness.HTTPGet.Path).Want(t, http.StatusOK)
	first.Get(t, "/v1/broker").Want(t, http.StatusUnauthorized)
	relayAcross(t, first, second, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("billing:secret")))

	broker.Kill()
	gatewaytest.Eventually(t, "a pod with no broker fails its readiness probe", func() bool {
		return first.Get(t, c.Readiness.HTTPGet.Path).Status == http.StatusServiceUnavailable
	})
	first.Get(t, c.Liveness.HTTPGet.Path).Want(t, http.StatusOK)
}
