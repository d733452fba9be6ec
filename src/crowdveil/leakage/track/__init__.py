"""One person's trace, distorted online on a public grid."""
