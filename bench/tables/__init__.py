"""fastelm beside boosted trees and the balanced forest on 24 real tables."""
