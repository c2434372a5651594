observation: [{compact: {others: 0, symmetric: true}}, default]
