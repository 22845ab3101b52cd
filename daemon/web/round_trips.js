// A round trip crosses both wires, but a sweep records it only from the end that began it.

/** @typedef {import('./types.js').Matrix} Matrix */

/** @param {string} letter of a matrix: whether its cell has no link, or none that is kept */
export const isEmpty = (letter) => letter === '-' || letter === 'd';

/**
 * Fills each empty cell with the round trip that the other end began.
 * @param {Matrix} matrix
 * @param {Matrix} opposite the same hosts and rails, with senders and receivers exchanged
 * @returns {Matrix}
 */
export function withRoundTrips(matrix, opposite) {
  const turned = matrix.verdicts.map((letters, row) => [...letters].map(
    (letter, column) => isEmpty(letter) && !isEmpty(opposite.verdicts[column][row])));
  /**
   * @template T
   * @param {ArrayLike<T>[]} own
   * @param {ArrayLike<T>[]} other
   */
  const merge = (own, other) => turned.map((cells, row) => cells.map(
    (isTurned, column) => (isTurned ? other[column][row] : own[row][column])));
  return {
    ...matrix,
    turned,
    figures: merge(matrix.figures, opposite.figures),
    verdicts: merge(matrix.verdicts, opposite.verdicts).map((letters) => letters.join('')),
  };
}
