/** Why the work stops short, in words that are safe to show: no message holds a variable's value. */
export class Halt extends Error {
  override readonly name = 'Halt';
  /** Refused: only a change helps. Waiting: time may help. Failed: the cluster or a download said no. */
  readonly phase: 'Refused' | 'Waiting' | 'Failed';
  readonly reason: string;

  constructor(phase: Halt['phase'], reason: string, message: string) {
    super(message);
    this.phase = phase;
    this.reason = reason;
  }
}

export const refused = (reason: string, message: string): Halt => new Halt('Refused', reason, message);
export const waiting = (reason: string, message: string): Halt => new Halt('Waiting', reason, message);
export const invalidRelease = (message: string): Halt => refused('InvalidRelease', message);
