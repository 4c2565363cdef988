// From an alert's labels to the object that it is about.
import type { Alert, Kind, ObjectRef } from 'onkube';
import { skip, type Skip } from './decision.ts';
import { AUTOSCALER, CLAIM, DAEMON_SET, DEPLOYMENT, JOB, NODE, POD, STATEFUL_SET } from './kinds.ts';
import type { Action, Settings, TargetLabel } from './settings.ts';

type ObjectLabel = Exclude<TargetLabel, 'namespace'>;

const KINDS: Record<ObjectLabel, Kind> = {
  pod: POD,
  deployment: DEPLOYMENT,
  statefulset: STATEFUL_SET,
  daemonset: DAEMON_SET,
  horizontalpodautoscaler: AUTOSCALER,
  // `job` is Prometheus's scrape job.
  job_name: JOB,
  persistentvolumeclaim: CLAIM,
  node: NODE,
};

/** The first that an alert has names its object. After another label, `pod` stands for the pod's workload. */
const LABELS: Record<Action, [ObjectLabel, ...ObjectLabel[]]> = {
  'delete-pod': ['pod'],
  restart: ['deployment', 'statefulset', 'daemonset', 'pod'],
  rollback: ['deployment', 'pod'],
  scale: ['horizontalpodautoscaler', 'deployment', 'statefulset', 'pod'],
  'delete-job': ['job_name'],
  'grow-claim': ['persistentvolumeclaim'],
  cordon: ['node'],
  drain: ['node'],
};

/** On an alert about one of these, `pod` is the pod that exported the metric. */
const OTHER_OBJECTS = [
  ...['deployment', 'statefulset', 'daemonset', 'replicaset', 'job_name', 'cronjob'],
  ...['horizontalpodautoscaler', 'persistentvolumeclaim', 'poddisruptionbudget', 'resourcequota'],
];
const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;

/** The kinds that an action changes. */
export function kindsFor(action: Action): Kind[] {
  return LABELS[action].filter((label, index) => index === 0 || label !== 'pod').map((label) => KINDS[label]);
}

/** As in Prometheus, an empty label is an absent one. */
function own({ labels }: Alert, name: string): string | undefined {
  return Object.hasOwn(labels, name) && labels[name] !== '' ? labels[name] : undefined;
}

function podIsExporters(alert: Alert): boolean {
  const others = [...OTHER_OBJECTS, 'exported_namespace'];
  return others.some((name) => own(alert, name)) || (own(alert, 'pod')?.includes('kube-state-metrics') ?? false);
}

function valueOf(alert: Alert, label: TargetLabel, { labels: renamed }: Settings): string | undefined {
  if (renamed[label] !== undefined) return own(alert, renamed[label]);
  // Without honorLabels, Prometheus keeps the usual name for the exporter's label and renames the metric's.
  const exported = own(alert, `exported_${label}`);
  return exported ?? (label === 'pod' && podIsExporters(alert) ? undefined : own(alert, label));
}

/** Outside text, fit for a message. */
export const quoted = (text: string): string => JSON.stringify(text.slice(0, 100));

export function objectNamedBy(alert: Alert, settings: Settings): ObjectRef | Skip {
  const wanted = LABELS[settings.action];
  const label = wanted.find((candidate) => valueOf(alert, candidate, settings));
  const name = label && valueOf(alert, label, settings);
  if (!label || !name) {
    const names = wanted.map((usual) => settings.labels[usual] ?? usual);
    const exporters = names.includes('pod') && own(alert, 'pod') ? `; its "pod" is the exporter's` : '';
    return skip('NoTarget', `the alert has no usable label ${names.join(' or ')}${exporters}`);
  }
  if (!OBJECT_NAME.test(name)) return skip('NoTarget', `${quoted(name)} is not the name of a ${KINDS[label].kind}`);
  if (settings.action === 'cordon' || settings.action === 'drain') return { ...NODE, name };

  const namespace = valueOf(alert, 'namespace', settings);
  if (!namespace) return skip('NoTarget', `the alert has no label ${settings.labels.namespace ?? 'namespace'}`);
  if (!settings.namespaces.includes(namespace))
    return skip('OutOfScope', `the namespace ${quoted(namespace)} is not among with.namespaces`);
  // kube-state-metrics says which pod of that name it saw.
  return { ...KINDS[label], namespace, name, uid: label === 'pod' ? own(alert, 'uid') : undefined };
}
