// Command muster-testnet runs muster clusters on networks that break on purpose.
package main

import "github.com/muster/muster/testnet"

func main() { testnet.Main() }
