/** Long enough to smooth over the other servers' reports, which come once a second. */
const SPAN_MS = 5000;

/** How fast a total grows. */
export class Rate {
  private samples: { at: number; total: number }[] = [];

  /** `undefined` is a total that is not known, after which the next one says nothing of the rate. */
  note(total: number | undefined): void {
    if (total === undefined) {
      this.samples = [];
      return;
    }
    const at = performance.now();
    // A total falls when a server restarts or leaves.
    if (total < (this.samples.at(-1)?.total ?? 0)) this.samples = [];
    this.samples.push({ at, total });
    while (this.samples.length > 2 && at - this.samples[0].at > SPAN_MS) this.samples.shift();
  }

  /** Undefined until there are two samples. */
  get perSecond(): number | undefined {
    const [first, last] = [this.samples.at(0), this.samples.at(-1)];
    return first && last && last.at > first.at ? ((last.total - first.total) * 1000) / (last.at - first.at) : undefined;
  }
}
