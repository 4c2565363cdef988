// What can be said about a resource without asking the API server.
import type { Cluster, Group } from './cluster.ts';
import { CONFIG_VOLUMES } from './render/pod-template.ts';
import { nodeSchema, specSchema } from './spec.ts';

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
/** A StatefulSet's pods carry its name and an 11-character suffix in a label. With a longer name it makes no pod. */
const LONGEST_NAME = { StatefulSet: 52, Deployment: 63 };

export const duplicatesIn = (names: string[]): string[] => names.filter((name, index) => names.indexOf(name) < index);

function nameProblems({ name, field, node: { kind } }: Group): string[] {
  if (!DNS_LABEL.test(name)) return [`${field}: the name ${name} may hold only lower-case letters, digits and "-"`];
  const longest = LONGEST_NAME[kind];
  return name.length > longest ? [`${field}: the name ${name} is over the ${longest} characters of a ${kind}`] : [];
}

function containerProblems({ name, field, node }: Group): string[] {
  const names = [name, ...(node.additionalContainer ?? []).map(({ containerName }) => containerName)];
  return [
    ...(node.image === undefined ? [`${field}.image: is missing, and so is spec.image`] : []),
    ...duplicatesIn(names).map((twice) => `${field}.additionalContainer: the containerName ${twice} is used twice`),
  ];
}

function volumeProblems({ field, node }: Group): string[] {
  const claims = node.kind === 'StatefulSet' ? (node.volumeClaimTemplates ?? []) : [];
  const claimNames = claims.map(({ metadata }) => metadata?.name ?? '');
  const volumes = [...Object.values(CONFIG_VOLUMES), ...(node.volumes ?? []).map(({ name }) => name)];
  const mounts = [node, ...(node.additionalContainer ?? [])].flatMap(({ volumeMounts }) => volumeMounts ?? []);
  return [
    ...(claimNames.includes('') ? [`${field}.volumeClaimTemplates: each needs a metadata.name`] : []),
    ...duplicatesIn(claimNames).map((name) => `${field}.volumeClaimTemplates: the name ${name} is used twice`),
    ...duplicatesIn(volumes).map((name) => `${field}.volumes: the name ${name} is used twice`),
    ...mounts
      .filter(({ name }) => !volumes.includes(name) && !claimNames.includes(name))
      .map(({ name }) => `${field}.volumeMounts: there is no volume named ${name}`),
  ];
}

function storageClassProblems({ field, own }: Group): string[] {
  if (own.kind !== 'StatefulSet') return [];
  return (own.volumeClaimTemplates ?? []).flatMap(({ spec }, index) =>
    spec?.storageClassName ? [] : `${field}.volumeClaimTemplates[${index}].spec.storageClassName: is missing`,
  );
}

export const problemsOf = ({ groups }: Cluster): string[] =>
  groups.flatMap((group) =>
    [nameProblems, containerProblems, volumeProblems, storageClassProblems].flatMap((check) => check(group)),
  );

const ONLY_FOR_THE_OTHER_KIND = {
  StatefulSet: ['maxSurge', 'maxUnavailable'],
  Deployment: ['volumeClaimTemplates', 'updateStrategy'],
};

/** Defaults, and the empty values that Go clients write, ask for nothing. */
const isSet = (value: unknown): boolean =>
  typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);

/** The fields that are set and have no effect here: `auth`, `dynamicConfig`, and whatever a newer CRD adds. */
export function ignoredFields({ spec, groups }: Cluster): string[] {
  const ofCluster = Object.keys(spec).filter((key) => !(key in specSchema.shape) && isSet(spec[key]));
  const ofGroups = groups.flatMap(({ field, own }) =>
    Object.keys(own)
      .filter((key) => !(key in nodeSchema.shape) || ONLY_FOR_THE_OTHER_KIND[own.kind].includes(key))
      .filter((key) => isSet(own[key]))
      .map((key) => `${field}.${key}`),
  );
  return [...ofCluster.map((key) => `spec.${key}`), ...ofGroups];
}
