/** An HTTP message that cannot be taken as it is. The text is safe to send back, and `status` says how. */
export class BadMessageError extends Error {
  override readonly name = 'BadMessageError';
  readonly status: number;

  constructor(message: string, status = 400) {
    super(message);
    this.status = status;
  }
}
