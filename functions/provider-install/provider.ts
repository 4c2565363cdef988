// How clusterctl names a provider and marks what belongs to it.

/** In the order in which providers are installed. */
export const PROVIDER_TYPES = [
  'core',
  'bootstrap',
  'control-plane',
  'infrastructure',
  'ipam',
  'runtime-extension',
  'addon',
] as const;
export type ProviderType = (typeof PROVIDER_TYPES)[number];

export const INVENTORY_TYPES: Record<ProviderType, string> = {
  core: 'CoreProvider',
  bootstrap: 'BootstrapProvider',
  'control-plane': 'ControlPlaneProvider',
  infrastructure: 'InfrastructureProvider',
  ipam: 'IPAMProvider',
  'runtime-extension': 'RuntimeExtensionProvider',
  addon: 'AddonProvider',
};

export const CLUSTERCTL_LABEL = 'clusterctl.cluster.x-k8s.io';
export const PROVIDER_LABEL = 'cluster.x-k8s.io/provider';

/** Both parts count: kubeadm is a bootstrap provider and a control-plane provider. */
export interface Provider {
  type: ProviderType;
  name: string;
}

/** A provider in one namespace. */
export interface Placed extends Provider {
  namespace: string;
}

export interface Instance extends Placed {
  version: string;
  /** Absent means all. */
  watchedNamespace?: string | undefined;
  /** Unknown for a provider that clusterctl installed. */
  contract?: string | undefined;
  /** The ProviderInstall that manages it. */
  managedBy?: string | undefined;
  /** The version that it has been asked to move to. */
  upgradingTo?: string | undefined;
}

export const labelOf = ({ type, name }: Provider): string => (type === 'core' ? name : `${type}-${name}`);

export const labelsOf = (provider: Provider): Record<string, string> => ({
  [CLUSTERCTL_LABEL]: '',
  [PROVIDER_LABEL]: labelOf(provider),
});

export const selectorOf = (provider: Provider): string => `${CLUSTERCTL_LABEL},${PROVIDER_LABEL}=${labelOf(provider)}`;

export const isSameProvider = (a: Provider, b: Provider): boolean => a.type === b.type && a.name === b.name;

export const isSameInstance = (a: Placed, b: Placed): boolean => isSameProvider(a, b) && a.namespace === b.namespace;

/** The other instances of the same provider. */
export const siblingsOf = (own: Placed, all: Instance[]): Instance[] =>
  all.filter((other) => isSameProvider(own, other) && other.namespace !== own.namespace);

export const describeInstance = (instance: Instance): string =>
  `${labelOf(instance)} ${instance.version} in the namespace ${instance.namespace}`;
