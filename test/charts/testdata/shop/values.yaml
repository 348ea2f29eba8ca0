level: info
migration: v1
cache: false
limit: 1
random: false
