// Evaluates the trees in which the cost analysis gives its counts. They are exact integers of any size.

const MOST_TERMS = 200000;
const LARGEST_EXPONENT = 1024n;
class NoValue extends Error {}

function floorOf(dividend, divisor) {
  if (!divisor) return 0n;
  return dividend / divisor - BigInt(dividend % divisor !== 0n && dividend < 0n !== divisor < 0n);
}

const FUNCTIONS = {
  "+": (...terms) => terms.reduce((sum, term) => sum + term),
  "/": floorOf,
  floor: floorOf,
  min: (...values) => values.reduce((least, value) => (value < least ? value : least)),
  max: (...values) => values.reduce((most, value) => (value > most ? value : most)),
  step: (value) => BigInt(value >= 0n),
  log2: (value) => (value < 2n ? 0n : BigInt((value - 1n).toString(2).length)),
  pow(base, exponent) {
    if (exponent < 0n || exponent > LARGEST_EXPONENT) throw new NoValue();
    return base ** exponent;
  },
};

/**
 * A number, or null if the count depends on data or on a symbol without a value. `symbols` is a Map, and `trees` has
 * those that stand in this one by their number.
 */
export function evaluate(tree, symbols, trees = []) {
  const values = new Map(symbols);
  let termsLeft = MOST_TERMS;

  function valueOf(node) {
    if (typeof node === "number") return BigInt(node);
    if (typeof node === "string") {
      if (!values.has(node)) throw new NoValue();
      return BigInt(values.get(node));
    }
    const [operator, ...operands] = node;
    if (operator === "tree") return valueOf(trees[operands[0]]);
    if (operator === "digits") return BigInt(operands[0]);
    if (operator === "*") return operands.reduce((product, factor) => product && product * valueOf(factor), 1n);
    if (operator !== "sum") return FUNCTIONS[operator](...operands.map(valueOf));
    const [name, count, term] = operands;
    const length = valueOf(count);
    if ((termsLeft -= Math.max(Number(length), 0)) < 0) throw new NoValue();
    let sum = 0n;
    for (let at = 0n; at < length; at++) {
      values.set(name, at);
      sum += valueOf(term);
    }
    return sum;
  }

  try {
    return Number(valueOf(tree));
  } catch (error) {
    if (error instanceof NoValue) return null;
    throw error;
  }
}
