import type { Permission } from 'onkube';

/** The rights that a function asks for with these settings, whether it lists them or works them out. */
export function permissionsOf({ permissions = [] }: { permissions?: unknown }, config = {}): Permission[] {
  return typeof permissions === 'function' ? permissions(config) : (permissions as Permission[]);
}
