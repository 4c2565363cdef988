import { bytesIn, duration } from 'onkube';
import { z } from 'zod';

const namespaceName = z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'must be the name of a namespace');
const NO_NAMESPACES = 'list the namespaces in which it may act; there is no default';
const namespaces = z.array(namespaceName, NO_NAMESPACES).min(1, NO_NAMESPACES);

const TARGET_LABELS = [
  'namespace',
  'pod',
  'deployment',
  'statefulset',
  'daemonset',
  'horizontalpodautoscaler',
  'job_name',
  'persistentvolumeclaim',
  'node',
] as const;
export type TargetLabel = (typeof TARGET_LABELS)[number];

const common = z.strictObject({
  /** For a usual label, the one that this alert has in its place. */
  labels: z.partialRecord(z.enum(TARGET_LABELS), z.string().min(1)).default({}),
  alertmanager: z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
    .refine((url) => !url.includes('@'), 'must not hold a user or password')
    .optional(),
});
const namespaced = common.extend({ namespaces });
/** Off for a problem that the object's status does not show, such as a leak. */
const confirm = z.boolean().default(true);

const SIZE = 'must be a size such as 10Gi';
const size = z.string(SIZE).refine((text) => bytesIn(text) >= 2 ** 20, SIZE);
const GROWTH = 'must be a size such as 10Gi, or a share such as 20%';
const growth = z.string(GROWTH).refine((text) => /^[1-9]\d*%$/.test(text) || size.safeParse(text).success, GROWTH);

/** What decides whether a node is to be acted on. */
export const nodeRules = z.strictObject({
  confirm,
  nodeSelector: z.record(z.string(), z.string(), 'give the labels of the nodes on which it may act, or {} for all'),
  controlPlane: z.boolean().default(false),
  conditions: z.array(z.string()).default(['MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable']),
});
export type NodeRules = z.output<typeof nodeRules>;

export const settingsSchema = z.discriminatedUnion('action', [
  namespaced.extend({ action: z.literal('delete-pod'), confirm, force: z.boolean().default(false) }),
  namespaced.extend({ action: z.literal('restart'), confirm }),
  namespaced.extend({ action: z.literal('rollback'), confirm }),
  namespaced
    .extend({
      action: z.literal('scale'),
      by: z
        .int()
        .refine((by) => by !== 0, 'must not be 0')
        .default(1),
      min: z.int().min(0).default(1),
      max: z.int().min(1),
    })
    .refine(({ min, max }) => min <= max, { path: ['min'], error: 'must not be above max' }),
  namespaced.extend({ action: z.literal('delete-job') }),
  namespaced.extend({ action: z.literal('grow-claim'), by: growth.default('20%'), max: size }),
  common.extend({ action: z.literal('cordon'), ...nodeRules.shape }),
  namespaced.extend({
    action: z.literal('drain'),
    ...nodeRules.shape,
    force: z.boolean().default(false),
    deleteEmptyDirData: z.boolean().default(false),
    timeout: duration.prefault('1h'),
  }),
]);

export type Settings = z.output<typeof settingsSchema>;
export type Action = Settings['action'];
export type SettingsOf<Name extends Action> = Extract<Settings, { action: Name }>;
