import { crd as clusterConfigurationCrd } from '../../functions/config-update/crd.ts';
import { crd as providerInstallCrd } from '../../functions/provider-install/crd.ts';
import type { Manifest } from '../../shared/kube/objects.ts';
import { operationCrd } from '../../shared/operations/crd.ts';

/** Every CRD of onkube's own: the Operation's, and each `functions/<name>/crd.ts`. */
export const ownCrds: Manifest[] = [operationCrd, clusterConfigurationCrd, providerInstallCrd];
