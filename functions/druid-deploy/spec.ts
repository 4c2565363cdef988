// The fields of a Druid's spec that are acted on, with the CRD's defaults. Pieces of Kubernetes objects are passed
// through, and the API server checks them.
import type * as k8s from '@kubernetes/client-node';
import type { Wire } from 'onkube';
import { z } from 'zod';

/** In the order of a roll. */
export const NODE_TYPES = [
  'historical',
  'overlord',
  'middleManager',
  'indexer',
  'broker',
  'coordinator',
  'router',
] as const;

const isMap = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value);
const piece = <Model>() => z.custom<Wire<Model>>(isMap, 'must be a map of keys and values');
const one = <Model>() => piece<Model>().optional();
const many = <Model>() => z.array(piece<Model>()).optional();
const labels = z.record(z.string(), z.string()).optional();
/** The operator cannot tell an empty text from an absent one, and neither overrides anything. */
const text = z
  .string()
  .transform((value) => (value === '' ? undefined : value))
  .optional();

function decodeJson(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  try {
    return JSON.parse(Buffer.from(value, 'base64').toString());
  } catch {
    return value;
  }
}

/** The CRD declares `spec` as base64 text, though the operator reads it as a map. Both work. */
const dependency = z
  .object({
    type: z.literal('default', 'must be "default"'),
    spec: z.preprocess(
      decodeJson,
      z.object({ properties: z.string().default('') }, 'must be {"properties": "…"}, as JSON in base64'),
    ),
  })
  .optional();

const additionalContainer = z.object({
  containerName: z.string(),
  image: z.string(),
  runAsInit: z.boolean().default(false),
  command: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
  imagePullPolicy: text,
  env: many<k8s.V1EnvVar>(),
  envFrom: many<k8s.V1EnvFromSource>(),
  resources: one<k8s.V1ResourceRequirements>(),
  securityContext: one<k8s.V1SecurityContext>(),
  volumeMounts: many<k8s.V1VolumeMount>(),
});

/** What the cluster and a node can both set. */
const inherited = {
  image: text,
  imagePullPolicy: text,
  imagePullSecrets: many<k8s.V1LocalObjectReference>(),
  'jvm.options': text,
  'log4j.config': text,
  podLabels: labels,
  podAnnotations: labels,
  workloadAnnotations: labels,
  livenessProbe: one<k8s.V1Probe>(),
  readinessProbe: one<k8s.V1Probe>(),
  startUpProbe: one<k8s.V1Probe>(),
  securityContext: one<k8s.V1PodSecurityContext>(),
  containerSecurityContext: one<k8s.V1SecurityContext>(),
  services: many<k8s.V1Service>(),
  volumes: many<k8s.V1Volume>(),
  volumeMounts: many<k8s.V1VolumeMount>(),
  volumeClaimTemplates: many<k8s.V1PersistentVolumeClaim>(),
  env: many<k8s.V1EnvVar>(),
  envFrom: many<k8s.V1EnvFromSource>(),
  additionalContainer: z.array(additionalContainer).optional(),
  dnsPolicy: text,
  dnsConfig: one<k8s.V1PodDNSConfig>(),
  nodeSelector: labels,
  affinity: one<k8s.V1Affinity>(),
  tolerations: many<k8s.V1Toleration>(),
  priorityClassName: text,
  updateStrategy: one<k8s.V1StatefulSetUpdateStrategy>(),
  podManagementPolicy: text,
};

export const nodeSchema = z.looseObject({
  ...inherited,
  nodeType: z.enum(NODE_TYPES),
  kind: text.pipe(z.enum(['StatefulSet', 'Deployment']).optional()).transform((kind) => kind ?? 'StatefulSet'),
  'druid.port': z.int().min(1).max(65_535),
  'runtime.properties': z.string(),
  'extra.jvm.options': text,
  nodeConfigMountPath: text,
  replicas: z.int().min(0).optional(),
  serviceAccountName: text,
  resources: one<k8s.V1ResourceRequirements>(),
  ports: many<k8s.V1ContainerPort>(),
  lifecycle: one<k8s.V1Lifecycle>(),
  terminationGracePeriodSeconds: z.int().optional(),
  topologySpreadConstraints: many<k8s.V1TopologySpreadConstraint>(),
  maxSurge: z.int().optional(),
  maxUnavailable: z.int().optional(),
  hpAutoscaler: one<k8s.V2HorizontalPodAutoscalerSpec>(),
  podDisruptionBudgetSpec: one<k8s.V1PodDisruptionBudgetSpec>(),
  ingress: one<k8s.V1IngressSpec>(),
  ingressAnnotations: labels,
  persistentVolumeClaim: many<k8s.V1PersistentVolumeClaim>(),
});

export const specSchema = z.looseObject({
  ...inherited,
  nodes: z.record(z.string(), nodeSchema),
  'common.runtime.properties': z.string(),
  commonConfigMountPath: z.string().min(1).default('/opt/druid/conf/druid/cluster/_common'),
  'metricDimensions.json': text,
  'hdfs-site.xml': text,
  'core-site.xml': text,
  zookeeper: dependency,
  metadataStore: dependency,
  deepStorage: dependency,
  extraCommonConfig: z.array(z.object({ name: z.string().min(1), namespace: text })).default([]),
  startScript: z.string().min(1).default('/druid.sh'),
  serviceAccount: text,
  rollingDeploy: z.boolean().default(true),
  defaultProbes: z.boolean().default(true),
  deleteOrphanPvc: z.boolean().default(true),
  disablePVCDeletionFinalizer: z.boolean().default(false),
  forceDeleteStsPodOnError: z.boolean().default(true),
  scalePvcSts: z.boolean().default(false),
});

export type Spec = z.infer<typeof specSchema>;
export type NodeSpec = z.infer<typeof nodeSchema>;
export type AdditionalContainer = z.infer<typeof additionalContainer>;
