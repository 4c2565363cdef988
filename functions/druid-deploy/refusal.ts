/** The resource cannot be carried out as it stands. Each problem starts with the field that it is about. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  /** Whether the cause lies outside the resource, and so may go away without an event. */
  readonly external: boolean;

  constructor(problems: string[], { external = false } = {}) {
    super([...new Set(problems)].join('; '));
    this.external = external;
  }
}

export function refuseIfAny(problems: string[], options?: { external: boolean }): void {
  if (problems.length > 0) throw new Refusal(problems, options);
}
