export const SKY = { width: 768, height: 480 };
export const FLOCKS = 8;
/** A bird is x, y and its velocity along each. */
export const BIRD_FIELDS = 4;

export interface Steering {
  x: number;
  y: number;
  birds: number;
  /** Time since the last step, in sixtieths of a second. */
  ticks: number;
}

const SIGHT = 34;
const ELBOW_ROOM = 11;

function resized(old: Float32Array, { x, y, birds }: Steering): Float32Array {
  const flock = new Float32Array(birds * BIRD_FIELDS);
  flock.set(old.subarray(0, flock.length));
  for (let at = old.length; at < flock.length; at += BIRD_FIELDS) {
    const angle = Math.random() * 2 * Math.PI;
    const distance = 60 * Math.sqrt(Math.random());
    const [across, down] = [Math.cos(angle), Math.sin(angle)];
    flock.set([x + across * distance, y + down * distance, -down * 3, across * 3], at);
  }
  return flock;
}

/** Each bird heads for the goal, keeps its distance and matches its neighbours. */
export function fly(old: Float32Array, steering: Steering): Float32Array {
  const flock = old.length === steering.birds * BIRD_FIELDS ? old : resized(old, steering);
  const { ticks } = steering;
  for (let bird = 0; bird < flock.length; bird += BIRD_FIELDS) {
    const x = flock[bird] as number;
    const y = flock[bird + 1] as number;
    let vx = flock[bird + 2] as number;
    let vy = flock[bird + 3] as number;
    const toGoal = Math.hypot(steering.x - x, steering.y - y) + 20;
    let ax = (0.3 * (steering.x - x)) / toGoal;
    let ay = (0.3 * (steering.y - y)) / toGoal;
    let neighbours = 0;
    let headingX = 0;
    let headingY = 0;
    for (let other = 0; other < flock.length; other += BIRD_FIELDS) {
      const dx = x - (flock[other] as number);
      const dy = y - (flock[other + 1] as number);
      const squared = dx * dx + dy * dy;
      if (squared > SIGHT * SIGHT) continue;
      neighbours++;
      headingX += flock[other + 2] as number;
      headingY += flock[other + 3] as number;
      if (squared > ELBOW_ROOM * ELBOW_ROOM) continue;
      ax += (1.6 * dx) / (squared + 4);
      ay += (1.6 * dy) / (squared + 4);
    }
    vx += (ax + 0.07 * (headingX / neighbours - vx)) * ticks;
    vy += (ay + 0.07 * (headingY / neighbours - vy)) * ticks;
    const speed = Math.hypot(vx, vy) || 1;
    const throttle = Math.min(5.5, Math.max(2.5, speed)) / speed;
    flock[bird + 2] = vx * throttle;
    flock[bird + 3] = vy * throttle;
    flock[bird] = x + vx * throttle * ticks;
    flock[bird + 1] = y + vy * throttle * ticks;
  }
  return flock;
}
