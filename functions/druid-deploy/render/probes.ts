import type { V1Container, V1Probe } from '@kubernetes/client-node';
import type { Wire } from 'onkube';
import type { NodeSpec } from '../spec.ts';

type Probe = Wire<V1Probe>;
type Probes = Pick<Wire<V1Container>, 'livenessProbe' | 'readinessProbe' | 'startupProbe'>;

function defaultProbes({ nodeType, 'druid.port': port }: NodeSpec): Probes {
  const timing = { initialDelaySeconds: 5, periodSeconds: 10, timeoutSeconds: 5, successThreshold: 1 };
  const health = { ...timing, httpGet: { path: '/status/health', port }, failureThreshold: 10 };
  const loaded = { ...timing, httpGet: { path: `/druid/${nodeType}/v1/readiness`, port }, failureThreshold: 20 };
  const ready = nodeType === 'broker' || nodeType === 'historical' ? loaded : health;
  // A historical reads its segments before it answers.
  const patience = nodeType === 'historical' && { initialDelaySeconds: 180, periodSeconds: 30, timeoutSeconds: 10 };
  return { livenessProbe: health, readinessProbe: ready, startupProbe: { ...ready, ...patience } };
}

export function renderProbes(node: NodeSpec, useDefaults: boolean): Probes {
  const defaults = useDefaults ? defaultProbes(node) : {};
  const withPort = (probe: Probe | undefined): Probe | undefined =>
    probe?.httpGet && !probe.httpGet.port
      ? { ...probe, httpGet: { ...probe.httpGet, port: node['druid.port'] } }
      : probe;
  return {
    livenessProbe: withPort(node.livenessProbe) ?? defaults.livenessProbe,
    readinessProbe: withPort(node.readinessProbe) ?? defaults.readinessProbe,
    startupProbe: withPort(node.startUpProbe) ?? defaults.startupProbe,
  };
}
