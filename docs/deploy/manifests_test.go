package deploy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// decoder refuses unknown kinds, and fields that are unknown, repeated or of the wrong type.
func decoder(t *testing.T) runtime.Decoder {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(core.AddToScheme, apps.AddToScheme, batch.AddToScheme, policy.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	return serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
}

// object decodes all of a file, and returns its first T.
func object[T runtime.Object](t *testing.T, file string) (found T) {
	t.Helper()
	text, err := os.ReadFile("kubernetes/" + file)
	if err != nil {
		t.Fatal(err)
	}
	ok := false
	for document := range strings.SplitSeq(string(text), "\n---") {
		decoded, _, err := decoder(t).Decode([]byte(document), nil, nil)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if !ok {
			found, ok = decoded.(T)
		}
	}
	if !ok {
		t.Fatalf("%s has no %T", file, found)
	}
	return found
}

func TestAMisspeltFieldIsRefused(t *testing.T) {
	if _, _, err := decoder(t).Decode([]byte("apiVersion: v1\nkind: Service\nspec: {clusterIp: None}"), nil, nil); err == nil {
		t.Error("the decoder is not strict")
	}
}

func TestKubernetesObjectsFitTogether(t *testing.T) {
	service := object[*core.Service](t, "onehop.yaml")
	budget := object[*policy.PodDisruptionBudget](t, "onehop.yaml")
	set := object[*apps.StatefulSet](t, "onehop.yaml")
	job := object[*batch.Job](t, "init.yaml")

	node, founder := set.Spec.Template.Spec.Containers[0], job.Spec.Template.Spec.Containers[0]
	selectsNodes := func(selector labels.Set) bool {
		s := selector.AsSelector()
		return s.Matches(labels.Set(set.Spec.Template.Labels)) && !s.Matches(labels.Set(job.Spec.Template.Labels))
	}
	probes := func(probe *core.Probe, path string) bool {
		return probe.HTTPGet.Path == path && probe.HTTPGet.Scheme == core.URISchemeHTTPS && slices.ContainsFunc(node.Ports, func(p core.ContainerPort) bool {
			return p.Name == probe.HTTPGet.Port.StrVal && slices.Contains(node.Args, fmt.Sprint("--admin=0.0.0.0:", p.ContainerPort))
		})
	}
	mountsExist := func(pod core.PodSpec, claims ...core.PersistentVolumeClaim) bool {
		return !slices.ContainsFunc(pod.Containers[0].VolumeMounts, func(m core.VolumeMount) bool {
			return !slices.ContainsFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == m.Name }) &&
				!slices.ContainsFunc(claims, func(c core.PersistentVolumeClaim) bool { return c.Name == m.Name })
		})
	}
	for rule, holds := range map[string]bool{
		"the set has a headless service":   set.Spec.ServiceName == service.Name && service.Spec.ClusterIP == core.ClusterIPNone,
		"nodes meet before they are ready": service.Spec.PublishNotReadyAddresses && set.Spec.PodManagementPolicy == apps.ParallelPodManagement,
		"selectors pick the nodes alone":   selectsNodes(service.Spec.Selector) && selectsNodes(budget.Spec.Selector.MatchLabels) && selectsNodes(set.Spec.Selector.MatchLabels),
		"one node is evicted at a time":    budget.Spec.MaxUnavailable.IntValue() == 1,
		"probes ask the admin port":        probes(node.ReadinessProbe, "/readyz") && probes(node.LivenessProbe, "/healthz"),
		"every mount has a volume":         mountsExist(set.Spec.Template.Spec, set.Spec.VolumeClaimTemplates...) && mountsExist(job.Spec.Template.Spec),
		"the job runs the nodes' image":    founder.Image == node.Image,
	} {
		if !holds {
			t.Errorf("it is not so that %s", rule)
		}
	}
}

func TestComposeFileLoads(t *testing.T) {
	options, err := cli.NewProjectOptions([]string{"compose.yaml"}, cli.WithProfiles([]string{"tools"}))
	if err != nil {
		t.Fatal(err)
	}
	project, err := options.LoadProject(t.Context()) // this checks the schema, and what refers to what
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b", "c"} {
		node := project.Services[name]
		if !slices.Contains(node.Networks["default"].Aliases, "nodes") || node.Volumes[0].Source != "data-"+name {
			t.Errorf("node %s lacks the seeds' name or a volume of its own", name)
		}
	}
	for name, service := range project.Services {
		for _, variable := range []string{"ONEHOP_SECRET_FILE", "ONEHOP_ADMIN_PASSWORD_FILE", "ONEHOP_ADMIN_CERT", "ONEHOP_ADMIN_KEY"} {
			path := service.Environment[variable]
			if path == nil || !slices.ContainsFunc(service.Secrets, func(s types.ServiceSecretConfig) bool { return s.Target == *path }) {
				t.Errorf("in service %s, %s names no secret that is mounted", name, variable)
			}
		}
	}
	if tool, ok := project.Services["cli"]; !ok || tool.Networks["default"] != nil {
		t.Error("the command's service is missing, or would be taken for a seed")
	}
}
