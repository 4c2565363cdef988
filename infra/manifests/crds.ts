import { customKind as clusterConfiguration } from '../../functions/config-update/crd.ts';
import { customKind as providerInstall } from '../../functions/provider-install/crd.ts';
import { crdOf } from '../../shared/kube/crd.ts';
import type { Manifest } from '../../shared/kube/objects.ts';
import { operationCrd } from '../../shared/operations/crd.ts';

export const providerInstallCrd = crdOf(providerInstall);

/** Every CRD of onkube's own: the Operation's, and one for the `customKind` of each `functions/<name>/crd.ts`. */
export const ownCrds: Manifest[] = [operationCrd, crdOf(clusterConfiguration), providerInstallCrd];
