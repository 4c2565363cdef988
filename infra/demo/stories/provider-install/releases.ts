// Small made-up providers, shaped like real releases. The story and the tests install them.
import { stringify } from 'yaml';
import type { Manifest } from '../../../../shared/kube/objects.ts';

export interface Sample {
  type: 'core' | 'bootstrap' | 'infrastructure';
  name: string;
  version: string;
  contract?: string;
  /** Flags of the controller, which may use variables. */
  args?: string[];
  /** Objects that come after the usual ones. */
  more?: Manifest[];
}

const RBAC = 'rbac.authorization.k8s.io';

function roles(name: string, namespace: string): Manifest[] {
  const apiVersion = `${RBAC}/v1`;
  const labels = { [`${name}.example.com/aggregate`]: 'true' };
  const rules = [{ apiGroups: [`${name}.example.com`], resources: ['*'], verbs: ['get', 'list', 'watch'] }];
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: labels }] };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } },
    { apiVersion, kind: 'ClusterRole', metadata: { name: `${name}-all` }, aggregationRule, rules: [] },
    { apiVersion, kind: 'ClusterRole', metadata: { name: `${name}-reader`, labels }, rules },
    {
      apiVersion,
      kind: 'ClusterRoleBinding',
      metadata: { name },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: `${name}-all` },
      subjects: [{ kind: 'ServiceAccount', namespace, name }],
    },
  ];
}

function api(name: string, namespace: string): Manifest[] {
  const group = `${name}.example.com`;
  const annotations = { 'cert-manager.io/inject-ca-from': `${namespace}/${name}` };
  const clientConfig = { service: { namespace, name }, caBundle: 'Cg==' };
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const rules = [{ apiGroups: [group], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['pools'] }];
  return [
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `pools.${group}`, annotations },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'Pool', plural: 'pools' },
        conversion: { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    },
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name, annotations },
      webhooks: [{ name: `pools.${group}`, clientConfig, rules, sideEffects: 'None', admissionReviewVersions: ['v1'] }],
    },
  ];
}

function controller({ name, version, args = [] }: Sample, namespace: string): Manifest[] {
  const metadata = { namespace, name };
  const labels = { app: name };
  const containers = [{ name: 'manager', image: `example.com/${name}:${version}`, args: ['--leader-elect', ...args] }];
  const template = { metadata: { labels }, spec: { serviceAccountName: name, containers } };
  return [
    { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 443 }] } },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 1, selector: { matchLabels: labels }, template },
    },
  ];
}

export function sampleObjects(sample: Sample): Manifest[] {
  const { name, more = [] } = sample;
  const namespace = `${name}-system`;
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ...api(name, namespace),
    ...roles(name, namespace),
    ...controller(sample, namespace),
    ...more,
  ];
}

export function sampleRelease(sample: Sample): { components: string; metadata: string } {
  const [major, minor] = sample.version.slice(1).split('.').map(Number);
  const releaseSeries = [{ major, minor, contract: sample.contract ?? 'v1beta2' }];
  const documents = sampleObjects(sample).map((object) => stringify(object, { aliasDuplicateObjects: false }));
  return {
    components: documents.join('---\n'),
    metadata: stringify({ apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3', kind: 'Metadata', releaseSeries }),
  };
}

/** The files of a local repository, by their paths below `releases/`. */
export function sampleRepository(samples: Sample[]): Record<string, string> {
  const files = samples.flatMap((sample): [string, string][] => {
    const { type, name, version } = sample;
    const folder = `releases/${type === 'core' ? name : `${type}-${name}`}/${version}`;
    const { components, metadata } = sampleRelease(sample);
    return [
      [`${folder}/${type}-components.yaml`, components],
      [`${folder}/metadata.yaml`, metadata],
    ];
  });
  return Object.fromEntries(files);
}
