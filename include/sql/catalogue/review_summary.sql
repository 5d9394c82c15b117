-- One row for each product that has reviews.
SELECT
    product_id,
    COUNT(*) AS votes,
    ROUND(AVG(stars), 2) AS average
FROM review
GROUP BY product_id
