import { startControlPlane, type ControlPlane, type ControlPlaneOptions } from 'onkube/testing';
import { afterAll, beforeAll } from 'vitest';

/**
 * One control plane for a file or a `describe`. The object is filled in before the first test, so read its
 * members inside tests and hooks only.
 */
export function useControlPlane(options?: ControlPlaneOptions): ControlPlane {
  const controlPlane: Partial<ControlPlane> = {};
  beforeAll(async () => {
    Object.assign(controlPlane, await startControlPlane(options));
  });
  afterAll(() => controlPlane.stop?.());
  return controlPlane as ControlPlane;
}
